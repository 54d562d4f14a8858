/* A broker takes or refuses a whole batch. So no more is sent at a time than makes one batch for a
 * partition, and the next waits for its answer. A refused batch can then be halved until the
 * records at fault are found, while their neighbours go through in order. */
#include "base/bounds.h"
#include "base/clock.h"
#include "kafka/client.h"
#include "kafka/kafka.h"

#include <stdlib.h>

enum {
    /* Generous allowances for the framing around a batch and around a record. */
    BATCH_OVERHEAD = 512,
    RECORD_OVERHEAD = 40,
    POLL_MS = 100,
    SLOW_DELIVERY_MS = 2000,
    /* A broker that creates topics on demand first answers that there is none. */
    CREATION_WAIT_MS = 3000,
};

#define DELIVERED RD_KAFKA_RESP_ERR_NO_ERROR
#define UNSENT RD_KAFKA_RESP_ERR__IN_PROGRESS

struct destination {
    struct destination *next;
    const char *topic;
    rd_kafka_topic_t *handle; /* or NULL */
    struct layout layout;     /* no partitions while it is to be looked up */
};

struct kafka_writer {
    struct writer base;
    struct client client;
    size_t batch_bytes;
    size_t batch_count;
    struct arena arena;
    struct destination *destinations;
    /* For each parcel of the send in progress. A refused one counts as delivered. */
    rd_kafka_resp_err_t *outcomes;
    size_t outcome_capacity;
};

/* The parcels from `from` up to `to`. */
struct span {
    struct parcels *parcels;
    struct destination *destination;
    size_t from;
    size_t to;
};

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    (void)handle, (void)opaque;
    *(rd_kafka_resp_err_t *)message->_private = message->err;
}

/* The library logs the details itself, and what matters to a record comes in its report. */
static void on_error(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
    (void)handle, (void)code, (void)reason, (void)opaque;
}

/* Lowers `limit` to a setting, which counts in `unit`s and is 0 for no limit. */
static void obey(const rd_kafka_conf_t *settings, const char *key, size_t unit, size_t *limit)
{
    char digits[32] = "";
    size_t size = sizeof digits;
    size_t value = rd_kafka_conf_get(settings, key, digits, &size) == RD_KAFKA_CONF_OK
                       ? strtoul(digits, NULL, 10) * unit
                       : 0;
    *limit = value > 0 && value < *limit ? value : *limit;
}

static bool connect_producer(struct kafka_writer *writer, struct problem *problem)
{
    rd_kafka_conf_t *settings = client_settings(writer->base.config, RD_KAFKA_PRODUCER, problem);
    if (settings == NULL) {
        return false;
    }
    rd_kafka_conf_set_dr_msg_cb(settings, on_delivery);
    rd_kafka_conf_set_error_cb(settings, on_error);
    writer->batch_bytes = writer->batch_count = SIZE_MAX;
    obey(settings, "batch.size", 1, &writer->batch_bytes);
    obey(settings, "message.max.bytes", 1, &writer->batch_bytes);
    obey(settings, "queue.buffering.max.kbytes", KIB, &writer->batch_bytes);
    obey(settings, "batch.num.messages", 1, &writer->batch_count);
    obey(settings, "queue.buffering.max.messages", 1, &writer->batch_count);
    return client_start(&writer->client, RD_KAFKA_PRODUCER, settings, problem);
}

/* Drops what is under way, so that the library no longer points into the parcels. */
static void disconnect_producer(struct kafka_writer *writer)
{
    for (struct destination *at = writer->destinations; at != NULL; at = at->next) {
        if (at->handle != NULL) {
            rd_kafka_topic_destroy(at->handle);
        }
        *at = (struct destination){.next = at->next, .topic = at->topic};
    }
    if (writer->client.handle != NULL) {
        (void)rd_kafka_purge(writer->client.handle, RD_KAFKA_PURGE_F_QUEUE |
                                                        RD_KAFKA_PURGE_F_INFLIGHT |
                                                        RD_KAFKA_PURGE_F_NON_BLOCKING);
        rd_kafka_destroy(writer->client.handle);
        writer->client.handle = NULL;
    }
}

static struct destination *find_destination(struct kafka_writer *writer, const char *topic,
                                            struct problem *problem)
{
    struct destination *found = writer->destinations;
    while (found != NULL && strcmp(found->topic, topic) != 0) {
        found = found->next;
    }
    if (found != NULL) {
        return found;
    }
    found = arena_array(&writer->arena, 1, sizeof *found);
    topic = arena_string(&writer->arena, text_of(topic));
    if (!allocated(found, problem) || !allocated(topic, problem)) {
        return NULL;
    }
    *found = (struct destination){.next = writer->destinations, .topic = topic};
    return writer->destinations = found;
}

/* Leaves the destination with partitions, or with a fault. */
static bool look_up(struct kafka_writer *writer, struct destination *destination,
                    struct problem *problem)
{
    struct layout *layout = &destination->layout;
    if (layout->partition_count > 0) {
        return true;
    }
    if (writer->client.handle == NULL && !connect_producer(writer, problem)) {
        return false;
    }
    if (destination->handle == NULL) {
        destination->handle = rd_kafka_topic_new(writer->client.handle, destination->topic, NULL);
    }
    if (destination->handle == NULL) {
        problem_set(problem, "cannot write to %s: %s", destination->topic,
                    rd_kafka_err2str(rd_kafka_last_error()));
        return false;
    }
    for (int pauses = layout->fault ? 0 : CREATION_WAIT_MS / POLL_MS;; pauses--) {
        if (!client_find_layout(&writer->client, destination->topic, layout, problem)) {
            return false;
        }
        if (layout->partition_count > 0 || is_denial(layout->fault) || pauses == 0) {
            return true;
        }
        pause_ms(POLL_MS);
    }
}

static bool is_about_size(rd_kafka_resp_err_t outcome)
{
    return outcome == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           outcome == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

static bool is_about_record(rd_kafka_resp_err_t outcome)
{
    return is_about_size(outcome) || outcome == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
           outcome == RD_KAFKA_RESP_ERR_INVALID_MSG ||
           outcome == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
}

static void refuse(struct kafka_writer *writer, struct parcels *parcels, size_t index,
                   rd_kafka_resp_err_t reason)
{
    parcels->items[index].refusal = rd_kafka_err2str(reason);
    parcels->items[index].is_too_large = is_about_size(reason);
    parcels->refused_count++;
    writer->outcomes[index] = DELIVERED;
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

static rd_kafka_resp_err_t produce(struct kafka_writer *writer, const struct destination *to,
                                   const struct record *record, rd_kafka_resp_err_t *outcome)
{
    rd_kafka_headers_t *headers = make_headers(record);
    int32_t partition = (int32_t)((uint64_t)record->origin.partition % to->layout.partition_count);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        writer->client.handle, RD_KAFKA_V_RKT(to->handle), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_VALUE((void *)record->payload.data, record->payload.size),
        RD_KAFKA_V_KEY(record->key.data, record->key.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(record->received_at), RD_KAFKA_V_OPAQUE(outcome), RD_KAFKA_V_END);
    if (failure != RD_KAFKA_RESP_ERR_NO_ERROR && headers != NULL) {
        rd_kafka_headers_destroy(headers);
    }
    return failure;
}

/* Hands the library what is yet to be delivered, up to the first that it cannot take for now. */
static bool enqueue(struct kafka_writer *writer, struct span span, struct problem *problem)
{
    bool is_blocked = false;
    for (size_t i = span.from; i < span.to; i++) {
        rd_kafka_resp_err_t *outcome = &writer->outcomes[i];
        struct record record;
        *outcome = *outcome == DELIVERED ? DELIVERED : UNSENT;
        if (*outcome == DELIVERED || is_blocked) {
            continue;
        }
        if (!parcels_unpack(span.parcels, i, &record)) {
            problem_out_of_memory(problem);
            return false;
        }
        rd_kafka_resp_err_t failure = span.destination->layout.fault;
        bool is_hopeless = failure != RD_KAFKA_RESP_ERR_NO_ERROR;
        failure = is_hopeless ? failure : produce(writer, span.destination, &record, outcome);
        if (is_hopeless || is_about_size(failure)) {
            refuse(writer, span.parcels, i, failure);
        } else if (failure != RD_KAFKA_RESP_ERR_NO_ERROR) {
            *outcome = failure;
            is_blocked = true;
        }
    }
    return true;
}

static bool await_reports(struct kafka_writer *writer, const struct request *request,
                          struct problem *problem)
{
    int64_t slow_at = clock_monotonic_ms() + SLOW_DELIVERY_MS;
    while (rd_kafka_flush(writer->client.handle, POLL_MS) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        if (clock_monotonic_ms() >= slow_at &&
            !client_waits(&writer->client, request, "no answer", problem)) {
            return false;
        }
    }
    return true;
}

/* Refuses what the topic denied, and returns the first other failure. */
static rd_kafka_resp_err_t review(struct kafka_writer *writer, struct span span)
{
    rd_kafka_resp_err_t first = DELIVERED;
    for (size_t i = span.from; i < span.to; i++) {
        rd_kafka_resp_err_t outcome = writer->outcomes[i];
        if (is_denial(outcome) || (is_about_record(outcome) && span.to - span.from == 1)) {
            refuse(writer, span.parcels, i, outcome);
        } else if (first == DELIVERED) {
            first = outcome;
        }
        /* The topic itself may have changed. */
        if (outcome != DELIVERED && !is_about_record(outcome)) {
            span.destination->layout.partition_count = 0;
        }
    }
    return first;
}

/* A producer that has lost track of its sequence numbers is replaced. */
static bool recover_from_fatal(struct kafka_writer *writer, struct problem *problem)
{
    char reason[512];
    rd_kafka_resp_err_t fatal =
        writer->client.handle != NULL
            ? rd_kafka_fatal_error(writer->client.handle, reason, sizeof reason)
            : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (is_denial(fatal)) {
        problem_set(problem, "cannot write to Kafka: %s", reason);
        return false;
    }
    if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR) {
        disconnect_producer(writer);
    }
    return true;
}

static bool deliver(struct kafka_writer *writer, struct span span, struct problem *problem)
{
    struct request request = {.action = "take the records for", .topic = span.parcels->topic};
    rd_kafka_resp_err_t outcome = UNSENT;
    do {
        if (!recover_from_fatal(writer, problem) || !look_up(writer, span.destination, problem) ||
            !enqueue(writer, span, problem) || !await_reports(writer, &request, problem)) {
            return false;
        }
        outcome = review(writer, span);
        if (is_about_record(outcome)) {
            struct span first = span;
            span.from = first.to = span.from + (span.to - span.from) / 2;
            return deliver(writer, first, problem) && deliver(writer, span, problem);
        }
    } while (outcome == UNSENT || client_retries(&writer->client, &request, outcome, problem));
    return request.has_succeeded;
}

static size_t find_batch_end(const struct kafka_writer *writer, const struct parcels *parcels,
                             size_t from)
{
    const struct parcel *items = parcels->items;
    size_t start = (from > 0 ? items[from - 1].end : 0) + items[from].labels_start;
    size_t to = from + 1;
    for (; to < parcels->count && to - from < writer->batch_count; to++) {
        size_t labels_end =
            to + 1 < parcels->count ? items[to + 1].labels_start : parcels->labels.size;
        size_t size = items[to].end + labels_end - start;
        if (size + BATCH_OVERHEAD + (to - from + 1) * RECORD_OVERHEAD > writer->batch_bytes) {
            break;
        }
    }
    return to;
}

static bool reset_outcomes(struct kafka_writer *writer, size_t count, struct problem *problem)
{
    if (count > writer->outcome_capacity) {
        rd_kafka_resp_err_t *grown =
            array_grow(writer->outcomes, &writer->outcome_capacity, count, sizeof *grown);
        if (!allocated(grown, problem)) {
            return false;
        }
        writer->outcomes = grown;
    }
    for (size_t i = 0; i < count; i++) {
        writer->outcomes[i] = UNSENT;
    }
    return true;
}

static bool send_all(struct writer *base, struct parcels *parcels, struct problem *problem)
{
    struct kafka_writer *writer = (struct kafka_writer *)base;
    struct span span = {parcels, find_destination(writer, parcels->topic, problem), 0, 0};
    bool is_sent = span.destination != NULL && reset_outcomes(writer, parcels->count, problem);
    writer->client.has_work_in_hand = true;
    for (; is_sent && span.to < parcels->count; span.from = span.to) {
        span.to = find_batch_end(writer, parcels, span.from);
        is_sent = deliver(writer, span, problem);
    }
    writer->client.has_work_in_hand = false;
    if (!is_sent) {
        disconnect_producer(writer);
    }
    return is_sent;
}

static bool prepare(struct writer *base, const char *topic, size_t *partition_count,
                    struct problem *problem)
{
    struct kafka_writer *writer = (struct kafka_writer *)base;
    struct destination *destination = find_destination(writer, topic, problem);
    if (destination == NULL || !look_up(writer, destination, problem)) {
        return false;
    }
    *partition_count = destination->layout.partition_count;
    if (*partition_count == 0) {
        problem_from_fault(problem, topic, destination->layout.fault);
    }
    return *partition_count > 0;
}

/* A send has waited for every replica already. */
static bool sync_all(struct writer *base, struct problem *problem)
{
    (void)base, (void)problem;
    return true;
}

static void close_writer(struct writer *base)
{
    struct kafka_writer *writer = (struct kafka_writer *)base;
    disconnect_producer(writer);
    arena_free(&writer->arena);
    free(writer->outcomes);
    free(writer);
}

struct writer *kafka_writer_open(const struct config *config, struct patience *patience,
                                 struct problem *problem)
{
    static const struct writer_methods methods = {prepare, send_all, sync_all, close_writer};
    struct kafka_writer *writer = malloc(sizeof *writer);
    if (!allocated(writer, problem)) {
        return NULL;
    }
    *writer = (struct kafka_writer){.base = {&methods, config, patience},
                                    .client = {.patience = patience}};
    if (!connect_producer(writer, problem)) {
        close_writer(&writer->base);
        return NULL;
    }
    return &writer->base;
}
