#include "topic/kafka/producer.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "topic/kafka/admin.h"

enum {
    MISSING_TOPIC_PAUSE_MS = 200,
    LONGEST_STALL_MS = 60000,
};

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    (void)handle, (void)opaque;
    *(int *)message->_private = message->err;
}

static void find_limits(struct producer *producer, const rd_kafka_conf_t *settings)
{
    struct queue_room queue = {SIZE_MAX, SIZE_MAX};
    client_obey(settings, "queue.buffering.max.kbytes", KIB, &queue.bytes);
    client_obey(settings, "queue.buffering.max.messages", 1, &queue.count);
    producer->batch_bytes = queue.bytes;
    producer->batch_count = queue.count;
    client_obey(settings, "batch.size", 1, &producer->batch_bytes);
    client_obey(settings, "message.max.bytes", 1, &producer->batch_bytes);
    client_obey(settings, "batch.num.messages", 1, &producer->batch_count);
    producer->spare = (struct queue_room){queue.bytes - producer->batch_bytes,
                                          queue.count - producer->batch_count};
    producer->stall_ms = LONGEST_STALL_MS;
    client_obey(settings, "message.timeout.ms", 1, &producer->stall_ms);
}

bool producer_connect(struct producer *producer, struct error *error)
{
    rd_kafka_conf_t *settings = client_settings(producer->config, RD_KAFKA_PRODUCER, error);
    if (settings == NULL) {
        return false;
    }
    rd_kafka_conf_set_dr_msg_cb(settings, on_delivery);
    find_limits(producer, settings);
    return client_start(&producer->client, RD_KAFKA_PRODUCER, settings, error);
}

void producer_disconnect(struct producer *producer)
{
    for (struct topic_map_entry *at = producer->destinations.newest; at != NULL; at = at->next) {
        struct destination *destination = (struct destination *)at;
        if (destination->handle != NULL) {
            rd_kafka_topic_destroy(destination->handle);
        }
        *destination =
            (struct destination){.entry = *at, .refused_until_ms = destination->refused_until_ms};
    }
    if (producer->client.handle != NULL) {
        (void)rd_kafka_purge(producer->client.handle, RD_KAFKA_PURGE_F_QUEUE |
                                                          RD_KAFKA_PURGE_F_INFLIGHT |
                                                          RD_KAFKA_PURGE_F_NON_BLOCKING);
        rd_kafka_destroy(producer->client.handle);
        producer->client.handle = NULL;
    }
}

static bool open_destination(struct producer *producer, struct destination *destination,
                             struct error *error)
{
    const char *topic = destination->entry.topic;
    if (producer->client.handle == NULL && !producer_connect(producer, error)) {
        return false;
    }
    if (destination->handle == NULL) {
        destination->handle = rd_kafka_topic_new(producer->client.handle, topic, NULL);
    }
    if (destination->handle == NULL) {
        error_fail(error, "cannot write to %s: %s", topic, rd_kafka_err2str(rd_kafka_last_error()));
    }
    return destination->handle != NULL;
}

/* A producer that has lost track of its sequence numbers is replaced. */
static bool recover_from_fatal(struct producer *producer, struct error *error)
{
    char reason[512];
    rd_kafka_resp_err_t fatal =
        producer->client.handle != NULL
            ? rd_kafka_fatal_error(producer->client.handle, reason, sizeof reason)
            : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (is_denial(fatal)) {
        error_fail(error, "cannot write to Kafka: %s", reason);
        return false;
    }
    if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR) {
        producer_disconnect(producer);
    }
    return true;
}

bool producer_prepare(struct producer *producer, struct destination *destination,
                      size_t partition_count, int wait_ms, struct error *error)
{
    struct topic_metadata *metadata = &destination->metadata;
    const struct topic_plan plan = {.config = producer->config,
                                    .topic = destination->entry.topic,
                                    .partition_count = partition_count,
                                    .checks_settings = true};
    if (!recover_from_fatal(producer, error)) {
        return false;
    }
    if (destination_is_ready(destination) && metadata->partition_count >= partition_count) {
        return true;
    }
    bool is_found = admin_prepare(&producer->client, plan, error) &&
                    open_destination(producer, destination, error) &&
                    client_await_topic(&producer->client, plan.topic, wait_ms,
                                       MISSING_TOPIC_PAUSE_MS, metadata, error);
    destination->metadata_due_ms = clock_monotonic_ms() + producer->client.refresh_ms;
    return is_found;
}

static rd_kafka_headers_t *make_headers(const struct record *record)
{
    if (record->header_text_count == 0) {
        return NULL;
    }
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_text_count / 2);
    for (size_t i = 0; i < record->header_text_count; i += 2) {
        const struct text *pair = &record->headers[i];
        /* It fails only for headers that are read-only. */
        (void)rd_kafka_header_add(headers, pair[0].data != NULL ? pair[0].data : "",
                                  (ssize_t)pair[0].size, pair[1].data, (ssize_t)pair[1].size);
    }
    return headers;
}

rd_kafka_resp_err_t producer_enqueue(struct producer *producer, const struct destination *to,
                                     const struct record *record, int *outcome)
{
    rd_kafka_headers_t *headers = make_headers(record);
    int32_t partition =
        (int32_t)((uint64_t)record->origin.partition % to->metadata.partition_count);
    /* librdkafka's macros use statement expressions. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic"
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        producer->client.handle, RD_KAFKA_V_RKT(to->handle), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_VALUE((void *)record->payload.data, record->payload.size),
        RD_KAFKA_V_KEY(record->key.data, record->key.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(record->received_at), RD_KAFKA_V_OPAQUE(outcome), RD_KAFKA_V_END);
#pragma GCC diagnostic pop
    if (failure != RD_KAFKA_RESP_ERR_NO_ERROR && headers != NULL) {
        rd_kafka_headers_destroy(headers);
    }
    return failure;
}

void producer_free(struct producer *producer)
{
    producer_disconnect(producer);
    topic_map_free(&producer->destinations);
}
