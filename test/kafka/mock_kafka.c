/* Hosts librdkafka's mock cluster on loopback, for the tests and the benchmark.
 *
 * It prints the brokers' addresses. Then it reads one command from each line of standard input and
 * answers "ok" or what went wrong, until that closes:
 *
 *   create TOPIC PARTITIONS
 *   spoil TOPIC ERROR     the topic's metadata has this error code, or none for 0
 *   fail API_KEY ERROR    one more request of that kind gets this error code
 *   watch API_KEY         notes the first broker's next request of that kind
 *   seen API_KEY          "ok" once that has come
 *   lead TOPIC BROKER     the leader of partition 0, or none for -1
 *   slow MILLISECONDS     the first broker answers this much later
 *   down, up              all brokers
 */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

static int broker_count;

static int number(const char *word)
{
    return (int)strtol(word, NULL, 10);
}

static rd_kafka_resp_err_t for_all_brokers(rd_kafka_mock_cluster_t *cluster,
                                           rd_kafka_resp_err_t (*act)(rd_kafka_mock_cluster_t *,
                                                                      int32_t))
{
    rd_kafka_resp_err_t outcome = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int id = 1; id <= broker_count && !outcome; id++) {
        outcome = act(cluster, id);
    }
    return outcome;
}

static rd_kafka_resp_err_t obey(rd_kafka_mock_cluster_t *cluster, const char *line)
{
    char verb[16] = "";
    char first[256] = "";
    char second[16] = "";
    (void)sscanf(line, "%15s %255s %15s", verb, first, second);
    if (strcmp(verb, "create") == 0) {
        return rd_kafka_mock_topic_create(cluster, first, number(second), 1);
    }
    if (strcmp(verb, "watch") == 0) {
        return rd_kafka_mock_broker_push_request_error_rtts(cluster, 1, (int16_t)number(first), 1,
                                                            RD_KAFKA_RESP_ERR_NO_ERROR, 0);
    }
    if (strcmp(verb, "seen") == 0) {
        size_t count = 1;
        (void)rd_kafka_mock_broker_error_stack_cnt(cluster, 1, (int16_t)number(first), &count);
        return count == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__IN_PROGRESS;
    }
    if (strcmp(verb, "lead") == 0) {
        return rd_kafka_mock_partition_set_leader(cluster, first, 0, number(second));
    }
    if (strcmp(verb, "slow") == 0) {
        return rd_kafka_mock_broker_set_rtt(cluster, 1, number(first));
    }
    if (strcmp(verb, "down") == 0) {
        return for_all_brokers(cluster, rd_kafka_mock_broker_set_down);
    }
    if (strcmp(verb, "up") == 0) {
        return for_all_brokers(cluster, rd_kafka_mock_broker_set_up);
    }
    if (strcmp(verb, "spoil") == 0) {
        rd_kafka_mock_topic_set_error(cluster, first, number(second));
    } else if (strcmp(verb, "fail") == 0) {
        rd_kafka_mock_push_request_errors(cluster, (int16_t)number(first), 1, number(second));
    } else {
        return RD_KAFKA_RESP_ERR__INVALID_ARG;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Kafka's brokers send each answer at once. The mock leaves Nagle's algorithm on, which holds the
 * second of two for 40 ms. It does not name its listeners, so every early descriptor is tried. */
static void send_without_delay(void)
{
    const int on = 1;
    for (int fd = 0; fd < 256; fd++) {
        (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
}

int main(int argc, char **argv)
{
    char line[512] = "";
    broker_count = argc > 1 ? number(argv[1]) : 1;
    rd_kafka_conf_t *settings = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(settings, NULL);
    rd_kafka_t *handle = rd_kafka_new(RD_KAFKA_PRODUCER, settings, line, sizeof line);
    rd_kafka_mock_cluster_t *cluster =
        handle != NULL ? rd_kafka_mock_cluster_new(handle, broker_count) : NULL;
    if (cluster == NULL || setvbuf(stdout, NULL, _IOLBF, 0) != 0) {
        (void)fprintf(stderr, "cannot start the mock cluster: %s\n", line);
        return EXIT_FAILURE;
    }
    send_without_delay();
    puts(rd_kafka_mock_cluster_bootstraps(cluster));
    while (fgets(line, sizeof line, stdin) != NULL) {
        rd_kafka_resp_err_t outcome = obey(cluster, line);
        puts(outcome ? rd_kafka_err2str(outcome) : "ok");
    }
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(handle);
    return EXIT_SUCCESS;
}
