/* How a Kafka reader comes by its partitions, and gives them up. */
#include "topic/kafka/consumer.h"

#include "base/buf.h"
#include "base/clock.h"
#include "os/log.h"
#include "topic/kafka/admin.h"

#include <stdlib.h>

enum {
    MISSING_TOPIC_PAUSE_MS = 500,
    LEAVE_TIMEOUT_MS = 3000,
    POLL_MS = 50,
};

static bool make_cursors(struct consumer *consumer, size_t count, struct error *error)
{
    struct reader *reader = &consumer->base;
    free(reader->cursors);
    free(consumer->gap_starts);
    consumer->recent_cursor = NULL;
    reader->cursors = calloc(count + 1, sizeof *reader->cursors);
    consumer->gap_starts = calloc(count + 1, sizeof *consumer->gap_starts);
    bool is_made = reader->cursors != NULL && consumer->gap_starts != NULL;
    reader->cursor_count = is_made ? count : 0;
    return had_memory(is_made, error);
}

static bool has_worked(const struct reader *reader, const char *action, rd_kafka_resp_err_t outcome,
                       struct error *error)
{
    if (outcome != RD_KAFKA_RESP_ERR_NO_ERROR) {
        error_fail(error, "cannot %s %s: %s", action, reader->reading.topic,
                   rd_kafka_err2str(outcome));
    }
    return outcome == RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Reads on from the cursors, of which only the partitions are known so far. */
static bool take_partitions(struct consumer *consumer, struct error *error)
{
    struct reader *reader = &consumer->base;
    bool reads = reader->reading.reach != REACH_NONE;
    if ((reader->cursor_count > 0 && !offsets_load(&consumer->client, reader, error)) ||
        (reads && !offsets_check(reader, error))) {
        return false;
    }
    consumer->base.is_assigned = true;
    for (size_t i = 0; i < reader->cursor_count; i++) {
        consumer->gap_starts[i] = reader->cursors[i].next.offset;
    }
    if (!reads) {
        return true;
    }
    rd_kafka_topic_partition_list_t *list = offsets_list(reader, RD_KAFKA_OFFSET_STORED);
    rd_kafka_resp_err_t outcome = rd_kafka_assign(consumer->client.handle, list);
    rd_kafka_topic_partition_list_destroy(list);
    return has_worked(reader, "read", outcome, error);
}

static void log_assignment(const struct reader *reader)
{
    struct buf numbers = {0};
    for (size_t i = 0; i < reader->cursor_count; i++) {
        buf_append_format(&numbers, "%s%d", i > 0 ? ", " : "", (int)reader->cursors[i].partition);
    }
    buf_append_string(&numbers, reader->cursor_count == 0 ? "none" : "");
    log_line("%s: the partitions of %s for this instance: %.*s", reader->reading.owner.pipeline,
             reader->reading.topic, (int)numbers.size, buf_text(&numbers).data);
    buf_free(&numbers);
}

static bool accept_assignment(struct consumer *consumer, rd_kafka_topic_partition_list_t *list)
{
    struct reader *reader = &consumer->base;
    if (!make_cursors(consumer, (size_t)list->cnt, &consumer->failure)) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        reader->cursors[i].partition = list->elems[i].partition;
        if ((size_t)list->elems[i].partition >= reader->partition_count) {
            reader->partition_count = (size_t)list->elems[i].partition + 1;
        }
    }
    if (!take_partitions(consumer, &consumer->failure)) {
        return false;
    }
    client_note_success(&consumer->client);
    log_assignment(reader);
    return true;
}

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                         rd_kafka_topic_partition_list_t *list, void *opaque)
{
    struct consumer *consumer = (void *)((char *)opaque - offsetof(struct consumer, client));
    struct reading *reading = &consumer->base.reading;
    bool is_working = !consumer->has_failed && !consumer->is_closing;
    if (is_working && event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
        consumer->has_failed = !accept_assignment(consumer, list);
        if (!consumer->has_failed) {
            return;
        }
    } else if (is_working && reading->settle != NULL) {
        consumer->has_failed = !reading->settle(reading->context, &consumer->failure);
    }
    consumer->base.is_assigned = false;
    consumer->base.cursor_count = 0;
    consumer->recent_cursor = NULL;
    /* It fails only in a handle that is being closed. */
    (void)rd_kafka_assign(handle, NULL);
}

static bool connect_consumer(struct consumer *consumer, struct error *error)
{
    const struct reading *reading = &consumer->base.reading;
    rd_kafka_conf_t *settings = client_settings(reading->config, RD_KAFKA_CONSUMER, error);
    if (settings == NULL) {
        return false;
    }
    /* With the instance's id, a client that is no member would be taken for the one that is. */
    if (!client_set(settings, "group.id", group_id_of(&reading->owner).string, error) ||
        (!reading->joins_group && !client_set(settings, "group.instance.id", NULL, error))) {
        rd_kafka_conf_destroy(settings);
        return false;
    }
    rd_kafka_conf_set_rebalance_cb(settings, on_rebalance);
    consumer->client.cancellation = reading->cancellation;
    return client_start(&consumer->client, RD_KAFKA_CONSUMER, settings, error);
}

/* A follower waits for its topic to be created, unless it is a router's and so ours to create. */
static bool find_topic(struct consumer *consumer, struct error *error)
{
    const struct reading *reading = &consumer->base.reading;
    struct layout layout = {0};
    bool follows = reading->reach == REACH_FOLLOW;
    const struct topic_plan plan = {.config = reading->config, .topic = reading->topic};
    if ((follows && !admin_prepare(&consumer->client, plan, error)) ||
        !client_await_topic(&consumer->client, reading->topic, follows ? INT64_MAX : 0,
                            MISSING_TOPIC_PAUSE_MS, &layout, error)) {
        return false;
    }
    consumer->base.partition_count = layout.partition_count;
    if (layout.partition_count == 0) {
        error_from_fault(error, reading->topic, layout.fault);
    }
    return layout.partition_count > 0;
}

static void serve_callbacks(rd_kafka_t *handle)
{
    rd_kafka_message_t *message = rd_kafka_consumer_poll(handle, POLL_MS);
    if (message != NULL) {
        rd_kafka_message_destroy(message);
    }
}

static bool join_group(struct consumer *consumer, struct error *error)
{
    const struct reading *reading = &consumer->base.reading;
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, reading->topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t outcome = rd_kafka_subscribe(consumer->client.handle, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return has_worked(&consumer->base, "subscribe to", outcome, error);
}

static bool choose_partitions(struct consumer *consumer, struct error *error)
{
    struct reader *reader = &consumer->base;
    int32_t chosen = reader->reading.partition;
    if (!reader_check_partition(reader, error) ||
        !make_cursors(consumer, chosen >= 0 ? 1 : reader->partition_count, error)) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        reader->cursors[i].partition = chosen >= 0 ? chosen : (int32_t)i;
    }
    return take_partitions(consumer, error);
}

bool consumer_start(struct consumer *consumer, struct error *error)
{
    return connect_consumer(consumer, error) && find_topic(consumer, error) &&
           (consumer->base.reading.joins_group ? join_group : choose_partitions)(consumer, error);
}

/* Lets the other members take over at once. rd_kafka_consumer_close has no timeout. The queue gets
 * records too, on which rd_kafka_queue_poll_callback would abort. */
static void leave_group(rd_kafka_t *handle)
{
    rd_kafka_queue_t *events = rd_kafka_queue_new(handle);
    rd_kafka_error_t *refusal = rd_kafka_consumer_close_queue(handle, events);
    int64_t deadline = clock_monotonic_ms() + LEAVE_TIMEOUT_MS;
    while (refusal == NULL && !rd_kafka_consumer_closed(handle) &&
           clock_monotonic_ms() < deadline) {
        serve_callbacks(handle);
    }
    rd_kafka_error_destroy(refusal);
    rd_kafka_queue_destroy(events);
}

void consumer_stop(struct consumer *consumer)
{
    rd_kafka_t *handle = consumer->client.handle;
    consumer->is_closing = true;
    if (handle != NULL && consumer->base.reading.joins_group &&
        !consumer->client.cancellation->is_waiting) {
        leave_group(handle);
    }
    client_discard(&consumer->client);
    free(consumer->gap_starts);
    free(consumer->base.cursors);
}
