#include "topic/kafka/client.h"

#include "base/clock.h"
#include "os/log.h"
#include "os/thread.h"
#include "topic/kafka/classify.h"

#include <stdio.h>

enum {
    RETRY_PAUSE_MS = 100,
    PROBE_MS = 1000,
    DESTROY_TIMEOUT_MS = 1000,
    LONGEST_REFRESH_MS = 300000,
    HANG_UPS_FOR_REFUSAL = 2,
};

/* The library logs the details itself. */
static void on_error(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
    (void)handle, (void)code;
    struct client *client = opaque;
    enum login_failure failure = classify_login_failure(reason);
    client->is_cut_off = true;
    if (failure == LOGIN_REFUSED ||
        (failure == LOGIN_HUNG_UP && ++client->hang_up_count >= HANG_UPS_FOR_REFUSAL)) {
        (void)snprintf(client->login_refusal, sizeof client->login_refusal, "%s", reason);
    }
}

bool client_start(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                  struct error *error)
{
    char reason[512];
    size_t refresh_ms = LONGEST_REFRESH_MS;
    client_obey(settings, "topic.metadata.refresh.interval.ms", 1, &refresh_ms);
    client->refresh_ms = (int)refresh_ms;
    rd_kafka_conf_set_opaque(settings, client);
    rd_kafka_conf_set_error_cb(settings, on_error);
    client->handle = rd_kafka_new(type, settings, reason, sizeof reason);
    if (client->handle == NULL) {
        error_fail(error, "cannot use [loadnorm.kafka]: %s", reason);
        rd_kafka_conf_destroy(settings);
    }
    return client->handle != NULL;
}

static void *destroy(void *handle)
{
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

/* With a commit pending and no coordinator, destroying takes a whole session timeout. It calls
 * nothing of ours that has a context, so it can be left to finish by itself. */
void client_discard(struct client *client)
{
    pthread_t thread;
    if (client->handle == NULL) {
        return;
    }
    if (thread_start(&thread, destroy, client->handle)) {
        thread_join_or_leave(thread, DESTROY_TIMEOUT_MS);
    } else {
        (void)destroy(client->handle);
    }
    client->handle = NULL;
}

void client_note_success(struct client *client)
{
    (void)rd_kafka_poll(client->handle, 0);
    client->login_refusal[0] = '\0';
    client->hang_up_count = 0;
    client->cancellation->is_waiting = false;
}

int request_timeout_ms(const struct broker_request *request)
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

bool is_permanent(rd_kafka_resp_err_t outcome)
{
    switch (outcome) {
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_INVALID_GROUP_ID:
    case RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED:
    case RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID:
    case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE:
    case RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
        return true;
    default:
        return is_denial(outcome);
    }
}

/* Time in which no broker answers does not count. librdkafka's own error codes are negative. */
static bool has_stalled(struct client *client, const char *topic)
{
    struct stall_limit *stall = &client->stall;
    struct topic_metadata metadata;
    if (stall->limit_ms == 0 || clock_monotonic_ms() < stall->probe_due_ms) {
        return false;
    }
    if (client_ask_metadata(client, topic, PROBE_MS, &metadata) < RD_KAFKA_RESP_ERR_NO_ERROR) {
        stall->since_ms = clock_monotonic_ms();
    }
    stall->probe_due_ms = clock_monotonic_ms() + PROBE_MS;
    return stall->is_reached = clock_monotonic_ms() - stall->since_ms >= stall->limit_ms;
}

bool client_waits(struct client *client, const struct broker_request *request, const char *reason,
                  struct error *error)
{
    struct cancellation *cancellation = client->cancellation;
    cancellation->is_waiting = true;
    (void)rd_kafka_poll(client->handle, 0);
    if (client->login_refusal[0] != '\0') {
        error_fail(error, "cannot log in to Kafka: %s", client->login_refusal);
        return false;
    }
    if (!(client->has_work_in_flight ? cancellation_allows_draining(cancellation)
                                     : cancellation_allows_waiting(cancellation)) ||
        has_stalled(client, request->topic)) {
        cancellation->was_cut_short = cancellation_is_stopped(cancellation);
        error_fail(error, "gave up waiting for Kafka to %s %s: %s", request->action, request->topic,
                   reason);
        return false;
    }
    log_cause("waiting for Kafka to %s %s: %s", request->action, request->topic, reason);
    return true;
}

bool client_retries(struct client *client, struct broker_request *request,
                    rd_kafka_resp_err_t outcome, struct error *error)
{
    request->tries++;
    request->has_succeeded = outcome == RD_KAFKA_RESP_ERR_NO_ERROR;
    if (request->has_succeeded) {
        client_note_success(client);
        return false;
    }
    if (is_permanent(outcome)) {
        error_fail(error, "cannot %s %s: %s", request->action, request->topic,
                   rd_kafka_err2str(outcome));
        return false;
    }
    if (!client_waits(client, request, rd_kafka_err2str(outcome), error)) {
        return false;
    }
    pause_ms(RETRY_PAUSE_MS);
    return true;
}

/* A controller that is not among the brokers would be waited for in vain. Another says so. */
static int32_t find_controller(rd_kafka_t *handle, const rd_kafka_metadata_t *reply)
{
    int32_t controller = rd_kafka_controllerid(handle, 0);
    for (int i = 0; i < reply->broker_cnt; i++) {
        if (reply->brokers[i].id == controller) {
            return controller;
        }
    }
    return reply->broker_cnt > 0 ? reply->brokers->id : reply->orig_broker_id;
}

static rd_kafka_resp_err_t read_metadata(const rd_kafka_metadata_t *reply,
                                         struct topic_metadata *metadata)
{
    if (reply->topic_cnt != 1) {
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    const rd_kafka_metadata_topic_t *topic = reply->topics;
    if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || is_denial(topic->err)) {
        *metadata = (struct topic_metadata){.fault = topic->err};
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    }
    *metadata = (struct topic_metadata){.partition_count = (size_t)topic->partition_cnt};
    return topic->err == RD_KAFKA_RESP_ERR_NO_ERROR && topic->partition_cnt == 0
               ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
               : topic->err;
}

rd_kafka_resp_err_t client_ask_metadata(struct client *client, const char *topic, int timeout_ms,
                                        struct topic_metadata *metadata)
{
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client->handle, topic, NULL);
    if (handle == NULL) {
        return rd_kafka_last_error();
    }
    const rd_kafka_metadata_t *reply = NULL;
    rd_kafka_resp_err_t outcome = rd_kafka_metadata(client->handle, 0, handle, &reply, timeout_ms);
    if (outcome == RD_KAFKA_RESP_ERR_NO_ERROR) {
        outcome = read_metadata(reply, metadata);
        metadata->controller = find_controller(client->handle, reply);
        rd_kafka_metadata_destroy(reply);
    }
    rd_kafka_topic_destroy(handle);
    return outcome;
}

static bool find_metadata(struct client *client, const char *topic, struct topic_metadata *metadata,
                          struct error *error)
{
    struct broker_request request = request_to("look up", topic);
    while (client_retries(
        client, &request,
        client_ask_metadata(client, topic, request_timeout_ms(&request), metadata), error)) {
    }
    return request.has_succeeded;
}

bool client_await_topic(struct client *client, const char *topic, int64_t wait_ms, int interval_ms,
                        struct topic_metadata *metadata, struct error *error)
{
    const struct broker_request request = request_to("have the topic", topic);
    for (int64_t waited = 0; find_metadata(client, topic, metadata, error); waited += interval_ms) {
        if (metadata->partition_count > 0 || is_denial(metadata->fault) || waited >= wait_ms) {
            return true;
        }
        if (!client_waits(client, &request, "it does not exist", error)) {
            return false;
        }
        pause_ms(interval_ms);
    }
    return false;
}

void error_from_fault(struct error *error, const char *topic, rd_kafka_resp_err_t fault)
{
    if (is_denial(fault)) {
        error_fail(error, "cannot use the topic %s: %s", topic, rd_kafka_err2str(fault));
    } else {
        error_fail(error, "the topic %s does not exist on Kafka", topic);
    }
}
