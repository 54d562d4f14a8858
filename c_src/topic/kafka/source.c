/* Turns what a Kafka consumer gets into records. */
#include "base/buf.h"
#include "base/clock.h"
#include "os/log.h"
#include "topic/kafka/backend.h"
#include "topic/kafka/consumer.h"
#include "topic/kafka/renewal.h"

#include <stdlib.h>

enum {
    WAIT_MS = 20,
    MARKER_WAIT_MS = 100,
    /* Some times for each queueful, so that fetching and our work overlap. */
    NUDGE_BYTES = 2 << 20,
    RECORD_WEIGHT = 400,
    LAYOUT_TIMEOUT_MS = 1000,
    LAYOUT_INTERVAL_MS = 60000,
};

static struct cursor *find_cursor(struct consumer *consumer, int32_t partition)
{
    struct cursor *recent = consumer->recent_cursor;
    if (recent != NULL && recent->partition == partition) {
        return recent;
    }
    for (size_t i = 0; i < consumer->base.cursor_count; i++) {
        if (consumer->base.cursors[i].partition == partition) {
            return consumer->recent_cursor = &consumer->base.cursors[i];
        }
    }
    return NULL;
}

static bool is_finished(const struct reader *reader, const struct cursor *cursor)
{
    return reader->reading.reach == REACH_END && cursor->next.offset >= cursor->end.offset;
}

/* Offsets have gaps, where transactions left markers or compaction took records. */
static void advance(const struct reader *reader, struct cursor *cursor, int64_t offset)
{
    if (reader->reading.reach == REACH_END && offset > cursor->end.offset) {
        offset = cursor->end.offset;
    }
    if (offset > cursor->next.offset) {
        cursor->next.offset = offset;
        cursor->is_moved = true;
    }
}

static bool read_headers(struct consumer *consumer, struct record *record)
{
    rd_kafka_headers_t *headers = NULL;
    if (rd_kafka_message_headers(consumer->message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return true;
    }
    size_t count = 2 * rd_kafka_header_cnt(headers);
    if (count > consumer->header_capacity) {
        struct text *grown =
            array_grow(consumer->headers, &consumer->header_capacity, count, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        consumer->headers = grown;
    }
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    for (size_t i = 0; !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++) {
        consumer->headers[2 * i] = text_of(name);
        consumer->headers[2 * i + 1] = (struct text){value, size};
    }
    record->headers = consumer->headers;
    record->header_text_count = count;
    return true;
}

static bool read_record(struct consumer *consumer, struct record *record, struct error *error)
{
    const rd_kafka_message_t *message = consumer->message;
    int64_t received_at = rd_kafka_message_timestamp(message, NULL);
    *record = (struct record){
        .origin = {text_of(consumer->base.reading.topic), message->partition, message->offset},
        .is_framed = true,
        .has_received_at = received_at >= 0,
        .received_at = received_at,
        .key = {message->key, message->key_len},
        .payload = {message->payload, message->len}};
    return had_memory(read_headers(consumer, record), error);
}

/* Whether to read on after an error that came in place of a record. */
static bool survives(struct consumer *consumer, struct error *error)
{
    struct reader *reader = &consumer->base;
    const rd_kafka_message_t *message = consumer->message;
    rd_kafka_resp_err_t code = message->err;
    if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET &&
        !(offsets_survey(&consumer->client, reader, error) && offsets_check(reader, error))) {
        return false;
    }
    /* After the last three, the library would skip the batch that it cannot decode. */
    if (is_permanent(code) || code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
        code == RD_KAFKA_RESP_ERR__FATAL || code == RD_KAFKA_RESP_ERR__BAD_MSG ||
        code == RD_KAFKA_RESP_ERR__BAD_COMPRESSION || code == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED) {
        error_fail(error, "cannot read %s: %s", reader->reading.topic,
                   rd_kafka_message_errstr(message));
        return false;
    }
    log_cause("trouble reading %s: %s", reader->reading.topic, rd_kafka_message_errstr(message));
    consumer->client.is_cut_off = true;
    return true;
}

static bool is_behind(const struct reader *reader)
{
    for (size_t i = 0; i < reader->cursor_count; i++) {
        if (!reader->cursors[i].is_caught_up && !is_finished(reader, &reader->cursors[i])) {
            return true;
        }
    }
    return false;
}

/* Once its queue has been full, librdkafka looks only once a second whether to fetch again. Any
 * request to the same brokers wakes it, so the answer is of no interest. */
static void nudge(struct consumer *consumer)
{
    if (is_behind(&consumer->base)) {
        rd_kafka_topic_partition_list_t *list = offsets_list(&consumer->base, RD_KAFKA_OFFSET_END);
        (void)rd_kafka_offsets_for_times(consumer->client.handle, list, 0);
        rd_kafka_topic_partition_list_destroy(list);
    }
    consumer->read_since_nudge = 0;
}

static void drop_message(struct consumer *consumer)
{
    if (consumer->message != NULL) {
        rd_kafka_message_destroy(consumer->message);
        consumer->message = NULL;
    }
}

static void poll_message(struct consumer *consumer, int timeout_ms)
{
    if (!consumer->is_message_new) {
        drop_message(consumer);
        consumer->message = rd_kafka_consumer_poll(consumer->client.handle, timeout_ms);
        consumer->is_message_new = consumer->message != NULL;
    }
    if (!consumer->is_message_new) {
        (void)rd_kafka_poll(consumer->client.handle, 0); /* for errors of connections */
    }
}

/* READ_IDLE for a message that is no record for us. */
static enum read_result take_message(struct consumer *consumer, struct record *record,
                                     struct cursor **cursor, struct error *error)
{
    const rd_kafka_message_t *message = consumer->message;
    bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    consumer->is_message_new = false;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) {
        return survives(consumer, error) ? READ_IDLE : READ_FAILED;
    }
    *cursor = find_cursor(consumer, message->partition);
    if (*cursor == NULL) {
        return READ_IDLE;
    }
    (*cursor)->is_caught_up = is_end;
    advance(&consumer->base, *cursor, message->offset);
    if (is_end || is_finished(&consumer->base, *cursor)) {
        return READ_IDLE;
    }
    advance(&consumer->base, *cursor, message->offset + 1);
    consumer->gap_starts[*cursor - consumer->base.cursors] = message->offset + 1;
    consumer->read_since_nudge += message->len + RECORD_WEIGHT;
    if (consumer->read_since_nudge >= NUDGE_BYTES) {
        nudge(consumer);
    }
    return read_record(consumer, record, error) ? READ_RECORD : READ_FAILED;
}

/* Finds out whether the brokers are back, and whether the topic has gained partitions that a reader
 * outside a group would never hear of. */
static bool check_layout(struct consumer *consumer, struct error *error)
{
    const struct reading *reading = &consumer->base.reading;
    const struct request request = {.action = "serve", .topic = reading->topic};
    struct layout layout = {0};
    rd_kafka_resp_err_t outcome =
        client_ask_layout(&consumer->client, reading->topic, LAYOUT_TIMEOUT_MS, &layout);
    outcome = outcome != RD_KAFKA_RESP_ERR_NO_ERROR ? outcome : layout.fault;
    consumer->client.is_cut_off = outcome != RD_KAFKA_RESP_ERR_NO_ERROR;
    consumer->layout_due_ms = clock_monotonic_ms() + LAYOUT_INTERVAL_MS;
    if (consumer->client.is_cut_off) {
        pause_ms(layout.fault != RD_KAFKA_RESP_ERR_NO_ERROR ? LAYOUT_TIMEOUT_MS : 0);
        /* A stop is for the reader's owner to see. */
        return client_waits(&consumer->client, &request, rd_kafka_err2str(outcome), error) ||
               cancellation_is_stopped(reading->cancellation);
    }
    if (!consumer->base.is_assigned) {
        const struct request join = {.action = "hand out the partitions of",
                                     .topic = reading->topic};
        return client_waits(&consumer->client, &join, "the group has not formed", error) ||
               cancellation_is_stopped(reading->cancellation);
    }
    client_note_success(&consumer->client);
    if (reading->joins_group || reading->partition >= 0 || reading->reach != REACH_FOLLOW ||
        layout.partition_count <= consumer->base.partition_count) {
        return true;
    }
    error_fail(error, "the topic %s has gained partitions; subscribe again to read them",
               reading->topic);
    return false;
}

static enum read_result next(struct reader *base, struct record *record, struct cursor **cursor,
                             struct error *error)
{
    struct consumer *consumer = (struct consumer *)base;
    enum read_result result = READ_IDLE;
    while (result == READ_IDLE &&
           !(base->reading.reach == REACH_END && reader_is_at_first_end(base))) {
        poll_message(consumer, 0);
        if (consumer->has_failed) {
            *error = consumer->failure;
            return READ_FAILED;
        }
        if (!consumer->is_message_new) {
            return READ_IDLE;
        }
        result = take_message(consumer, record, cursor, error);
    }
    return result == READ_IDLE ? READ_END : result;
}

static void wait_for_more(struct reader *base)
{
    struct consumer *consumer = (struct consumer *)base;
    if (consumer->read_since_nudge > 0) {
        nudge(consumer);
    }
    poll_message(consumer, WAIT_MS);
    if (!consumer->has_failed &&
        (consumer->client.is_cut_off || clock_monotonic_ms() >= consumer->layout_due_ms)) {
        consumer->has_failed = !check_layout(consumer, &consumer->failure);
    }
}

static int64_t lag_of(const struct consumer *consumer, const struct cursor *cursor)
{
    int64_t first = 0;
    int64_t end = 0;
    /* These come with each fetch. Before the first one they are negative. */
    if (rd_kafka_get_watermark_offsets(consumer->client.handle, consumer->base.reading.topic,
                                       cursor->partition, &first, &end) ||
        end < cursor->end.offset) {
        end = cursor->end.offset;
    }
    return end > cursor->next.offset ? end - cursor->next.offset : 0;
}

/* Moves the cursors as far as the library has come without giving us a record. */
static void pass_markers(struct consumer *consumer)
{
    struct reader *base = &consumer->base;
    const rd_kafka_message_t *ahead = consumer->message;
    rd_kafka_topic_partition_list_t *list = offsets_list(base, RD_KAFKA_OFFSET_INVALID);
    bool is_known =
        rd_kafka_position(consumer->client.handle, list) == RD_KAFKA_RESP_ERR_NO_ERROR &&
        (ahead == NULL || ahead->err == RD_KAFKA_RESP_ERR_NO_ERROR ||
         ahead->err == RD_KAFKA_RESP_ERR__PARTITION_EOF);
    for (size_t i = 0; is_known && i < base->cursor_count; i++) {
        struct cursor *cursor = &base->cursors[i];
        bool is_ahead = ahead != NULL && ahead->partition == cursor->partition;
        advance(base, cursor, is_ahead ? ahead->offset : list->elems[i].offset);
    }
    rd_kafka_topic_partition_list_destroy(list);
}

/* A transaction ends in a marker, which has an offset but is no record. A position before it would
 * seem lost once retention has taken it. Other readers store their cursors again when these reach
 * the end, but a subscription's are stored only as they were with a batch. */
static void seal(struct reader *base)
{
    struct consumer *consumer = (struct consumer *)base;
    if (base->reading.owner.kind != OWNER_GROUP || consumer->recent_cursor == NULL) {
        return;
    }
    /* The library passes markers only on its way to the next message. One that a fetch has
     * left out comes with the next. */
    poll_message(consumer, 0);
    pass_markers(consumer);
    if (lag_of(consumer, consumer->recent_cursor) == 1) {
        poll_message(consumer, MARKER_WAIT_MS);
        pass_markers(consumer);
    }
}

static bool store(struct reader *base, struct cursor *cursors, size_t count, struct error *error)
{
    return offsets_store(&((struct consumer *)base)->client, &base->reading, cursors, count, error);
}

static int64_t lag(struct reader *base)
{
    int64_t total = 0;
    for (size_t i = 0; i < base->cursor_count; i++) {
        total += lag_of((struct consumer *)base, &base->cursors[i]);
    }
    return total;
}

static void renew(struct reader *base)
{
    renewal_tick((struct consumer *)base);
}

static void close_reader(struct reader *base)
{
    struct consumer *consumer = (struct consumer *)base;
    drop_message(consumer);
    renewal_finish(consumer);
    consumer_stop(consumer);
    free(consumer->headers);
    free(consumer);
}

struct reader *kafka_reader_open(const struct reading *reading, struct error *error)
{
    static const struct reader_methods methods = {next, wait_for_more, seal, store,
                                                  lag,  close_reader,  renew};
    struct consumer *consumer = malloc(sizeof *consumer);
    if (!allocated(consumer, error)) {
        return NULL;
    }
    *consumer = (struct consumer){.base = {.methods = &methods, .reading = *reading},
                                  .layout_due_ms = clock_monotonic_ms() + LAYOUT_INTERVAL_MS};
    if (!consumer_start(consumer, error)) {
        close_reader(&consumer->base);
        return NULL;
    }
    return &consumer->base;
}
