#include "kafka/client.h"

#include "service/log.h"

enum {
    RETRY_PAUSE_MS = 100
};

bool client_start(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                  struct problem *problem)
{
    char reason[512];
    client->handle = rd_kafka_new(type, settings, reason, sizeof reason);
    if (client->handle == NULL) {
        problem_set(problem, "cannot use [loadnorm.kafka]: %s", reason);
        rd_kafka_conf_destroy(settings);
    }
    return client->handle != NULL;
}

int request_timeout_ms(const struct request *request)
{
    return request->tries < 2 ? 2000 : 3000;
}

bool is_denial(rd_kafka_resp_err_t outcome)
{
    return outcome == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
           outcome == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
           outcome == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
           outcome == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION ||
           outcome == RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
}

bool client_waits(struct client *client, const struct request *request, const char *reason,
                  struct problem *problem)
{
    static struct ration ration;
    struct patience *patience = client->patience;
    patience->is_waiting = true;
    if (!(client->has_work_in_hand ? patience_lasts_to_drain(patience)
                                   : patience_lasts(patience))) {
        patience->was_cut_short = patience_is_stopped(patience);
        problem_set(problem, "gave up waiting for Kafka to %s %s: %s", request->action,
                    request->topic, reason);
        return false;
    }
    log_rationed(&ration, "waiting for Kafka to %s %s: %s", request->action, request->topic,
                 reason);
    return true;
}

bool client_retries(struct client *client, struct request *request, rd_kafka_resp_err_t outcome,
                    struct problem *problem)
{
    request->tries++;
    request->has_succeeded = outcome == RD_KAFKA_RESP_ERR_NO_ERROR;
    if (request->has_succeeded) {
        client->patience->is_waiting = false;
        return false;
    }
    if (is_denial(outcome)) {
        problem_set(problem, "cannot %s %s: %s", request->action, request->topic,
                    rd_kafka_err2str(outcome));
        return false;
    }
    if (!client_waits(client, request, rd_kafka_err2str(outcome), problem)) {
        return false;
    }
    pause_ms(RETRY_PAUSE_MS);
    return true;
}

static rd_kafka_resp_err_t read_layout(const rd_kafka_metadata_t *metadata, struct layout *layout)
{
    if (metadata->topic_cnt != 1) {
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    const rd_kafka_metadata_topic_t *topic = metadata->topics;
    if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || is_denial(topic->err)) {
        *layout = (struct layout){.fault = topic->err};
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    }
    *layout = (struct layout){.partition_count = (size_t)topic->partition_cnt};
    return topic->err == RD_KAFKA_RESP_ERR_NO_ERROR && topic->partition_cnt == 0
               ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
               : topic->err;
}

rd_kafka_resp_err_t client_ask_layout(struct client *client, const char *topic, int timeout_ms,
                                      struct layout *layout)
{
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client->handle, topic, NULL);
    if (handle == NULL) {
        return rd_kafka_last_error();
    }
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t outcome =
        rd_kafka_metadata(client->handle, 0, handle, &metadata, timeout_ms);
    if (outcome == RD_KAFKA_RESP_ERR_NO_ERROR) {
        outcome = read_layout(metadata, layout);
        rd_kafka_metadata_destroy(metadata);
    }
    rd_kafka_topic_destroy(handle);
    return outcome;
}

static bool find_layout(struct client *client, const char *topic, struct layout *layout,
                        struct problem *problem)
{
    struct request request = {.action = "look up", .topic = topic};
    while (client_retries(client, &request,
                          client_ask_layout(client, topic, request_timeout_ms(&request), layout),
                          problem)) {
    }
    return request.has_succeeded;
}

bool client_await_topic(struct client *client, const char *topic, int64_t wait_ms, int interval_ms,
                        struct layout *layout, struct problem *problem)
{
    const struct request request = {.action = "have the topic", .topic = topic};
    for (int64_t waited = 0; find_layout(client, topic, layout, problem); waited += interval_ms) {
        if (layout->partition_count > 0 || is_denial(layout->fault) || waited >= wait_ms) {
            return true;
        }
        if (!client_waits(client, &request, "it does not exist", problem)) {
            return false;
        }
        pause_ms(interval_ms);
    }
    return false;
}

void problem_from_fault(struct problem *problem, const char *topic, rd_kafka_resp_err_t fault)
{
    if (is_denial(fault)) {
        problem_set(problem, "cannot use the topic %s: %s", topic, rd_kafka_err2str(fault));
    } else {
        problem_set(problem, "the topic %s does not exist on Kafka", topic);
    }
}
