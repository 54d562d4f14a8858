#include "kafka/offsets.h"

#include "service/log.h"
#include "topic/fields.h"

#include <inttypes.h>
#include <stdio.h>

bool offsets_set_group(rd_kafka_conf_t *settings, const struct keeper *keeper,
                       struct problem *problem)
{
    /* No pipeline's name has these signs. librdkafka wants a group even where none is used. */
    static const char *const marks[] = {[KEEPER_NONE] = "@",
                                        [KEEPER_RUN] = "",
                                        [KEEPER_REPLAY] = "+replay",
                                        [KEEPER_GROUP] = "@",
                                        [KEEPER_CONTROL] = "+control"};
    char group[1024];
    (void)snprintf(group, sizeof group, "loadnorm.%s%s%s", keeper->pipeline, marks[keeper->kind],
                   keeper->kind == KEEPER_GROUP ? keeper->group : "");
    return client_set(settings, "group.id", group, problem);
}

rd_kafka_topic_partition_list_t *offsets_list(const struct reader *reader, int64_t offset)
{
    rd_kafka_topic_partition_list_t *list =
        rd_kafka_topic_partition_list_new((int)reader->cursor_count);
    for (size_t i = 0; i < reader->cursor_count; i++) {
        const struct cursor *cursor = &reader->cursors[i];
        rd_kafka_topic_partition_list_add(list, reader->reading.topic, cursor->partition)->offset =
            offset == RD_KAFKA_OFFSET_STORED ? cursor->next.offset : offset;
    }
    return list;
}

static rd_kafka_resp_err_t first_failure(rd_kafka_resp_err_t outcome,
                                         const rd_kafka_topic_partition_list_t *list)
{
    for (int i = 0; outcome == RD_KAFKA_RESP_ERR_NO_ERROR && i < list->cnt; i++) {
        outcome = list->elems[i].err;
    }
    return outcome;
}

/* Asks for each partition's offset of a kind: the beginning, the end or the stored one. The list is
 * in the cursors' order. Returns NULL with a problem. */
static rd_kafka_topic_partition_list_t *fetch(struct client *client, const struct reader *reader,
                                              int64_t kind, struct problem *problem)
{
    struct request request = {.action = "find the offsets of", .topic = reader->reading.topic};
    for (;;) {
        rd_kafka_topic_partition_list_t *list = offsets_list(reader, kind);
        /* rd_kafka_query_watermark_offsets takes one partition, and can overrun its timeout. */
        rd_kafka_resp_err_t outcome =
            (kind == RD_KAFKA_OFFSET_STORED ? rd_kafka_committed : rd_kafka_offsets_for_times)(
                client->handle, list, request_timeout_ms(&request));
        bool retries = client_retries(client, &request, first_failure(outcome, list), problem);
        if (request.has_succeeded) {
            return list;
        }
        rd_kafka_topic_partition_list_destroy(list);
        if (!retries) {
            return NULL;
        }
    }
}

static bool fetch_bound(struct client *client, struct reader *reader, int64_t kind,
                        struct problem *problem)
{
    rd_kafka_topic_partition_list_t *list = fetch(client, reader, kind, problem);
    if (list == NULL) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        (kind == RD_KAFKA_OFFSET_END ? &cursor->end : &cursor->first)->offset =
            list->elems[i].offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return true;
}

bool offsets_survey(struct client *client, struct reader *reader, struct problem *problem)
{
    if (!fetch_bound(client, reader, RD_KAFKA_OFFSET_BEGINNING, problem) ||
        !fetch_bound(client, reader, RD_KAFKA_OFFSET_END, problem)) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        cursor->is_lost =
            cursor->next.offset < cursor->first.offset || cursor->next.offset > cursor->end.offset;
    }
    return true;
}

static struct field_slot last_timestamp_slot(struct cursor *cursor)
{
    return (struct field_slot){"last_timestamp", &cursor->timeline.last,
                               &cursor->timeline.has_last};
}

/* Metadata that is not ours, as after a reset with Kafka's own tools, has no last timestamp. */
static void take_stored(struct cursor *cursor, const rd_kafka_topic_partition_t *stored)
{
    struct field_slot slot = last_timestamp_slot(cursor);
    cursor->is_stored = stored->offset >= 0;
    cursor->next.offset = stored->offset;
    if (!cursor->is_stored || stored->metadata_size == 0 ||
        !fields_read((struct text){stored->metadata, stored->metadata_size}, &slot, 1)) {
        cursor->timeline = (struct timeline){0};
    }
}

static bool load_stored(struct client *client, struct reader *reader, bool *has_any,
                        struct problem *problem)
{
    rd_kafka_topic_partition_list_t *list = fetch(client, reader, RD_KAFKA_OFFSET_STORED, problem);
    if (list == NULL) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        take_stored(&reader->cursors[i], &list->elems[i]);
        *has_any |= reader->cursors[i].is_stored;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return true;
}

bool offsets_load(struct client *client, struct reader *reader, struct problem *problem)
{
    const struct reading *reading = &reader->reading;
    bool has_any = false;
    if ((reading->keeper.kind != KEEPER_NONE && !load_stored(client, reader, &has_any, problem)) ||
        !offsets_survey(client, reader, problem)) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        if (!cursor->is_stored) {
            /* Beside stored ones, this is a partition that was added since: all of it is new. */
            cursor->next = reading->from_end && !has_any ? cursor->end : cursor->first;
            cursor->is_lost = false;
            /* Stored even with nothing read, so that a run notices what expires while it is away.
             */
            cursor->is_moved = reading->keeper.kind == KEEPER_RUN && reading->reach != REACH_NONE;
        }
    }
    return true;
}

bool offsets_check(const struct reader *reader, struct problem *problem)
{
    const struct reading *reading = &reader->reading;
    for (size_t i = 0; i < reader->cursor_count; i++) {
        const struct cursor *cursor = &reader->cursors[i];
        if (!cursor->is_lost) {
            continue;
        }
        bool has_expired = cursor->next.offset < cursor->first.offset;
        problem_position_lost(
            problem, &reading->keeper,
            "offsets %" PRId64 " to %" PRId64 " of the topic %s, partition %" PRId32 ", %s",
            has_expired ? cursor->next.offset : cursor->end.offset,
            (has_expired ? cursor->first.offset : cursor->next.offset) - 1, reading->topic,
            cursor->partition,
            has_expired ? "were deleted before they were read"
                        : "were read and are no longer there: the topic was truncated or replaced");
        return false;
    }
    return true;
}

/* The list frees the metadata. */
static bool add_position(rd_kafka_topic_partition_list_t *list, const char *topic,
                         struct cursor *cursor)
{
    struct buf metadata = {0};
    struct field_slot slot = last_timestamp_slot(cursor);
    fields_write(&metadata, &slot, 1);
    rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_add(list, topic, cursor->partition);
    entry->offset = cursor->next.offset;
    entry->metadata = metadata.data;
    entry->metadata_size = metadata.size;
    return !metadata.failed;
}

/* rd_kafka_commit would wait without end for a coordinator that is away. */
static rd_kafka_resp_err_t commit(struct client *client, rd_kafka_topic_partition_list_t *list,
                                  int timeout_ms)
{
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client->handle);
    rd_kafka_resp_err_t outcome = rd_kafka_commit_queue(client->handle, list, replies, NULL, NULL);
    if (outcome == RD_KAFKA_RESP_ERR_NO_ERROR) {
        rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, timeout_ms);
        outcome = reply != NULL ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (outcome == RD_KAFKA_RESP_ERR_NO_ERROR) {
            outcome = first_failure(outcome, rd_kafka_event_topic_partition_list(reply));
        }
        rd_kafka_event_destroy(reply);
    }
    rd_kafka_queue_destroy(replies);
    return outcome;
}

static bool is_rebalance(rd_kafka_resp_err_t outcome)
{
    return outcome == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS ||
           outcome == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
           outcome == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
           outcome == RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST;
}

/* Sets `is_stored` unless the group was rebalancing. */
static bool commit_patiently(struct client *client, const struct reading *reading,
                             rd_kafka_topic_partition_list_t *list, bool *is_stored,
                             struct problem *problem)
{
    static struct ration ration;
    struct request request = {.action = "store the position in", .topic = reading->topic};
    rd_kafka_resp_err_t outcome = RD_KAFKA_RESP_ERR_NO_ERROR;
    do {
        outcome = commit(client, list, request_timeout_ms(&request));
        if (reading->joins_group && is_rebalance(outcome)) {
            log_rationed(&ration, "%s: the position was not stored, so records may repeat: %s",
                         reading->keeper.pipeline, rd_kafka_err2str(outcome));
            return true;
        }
    } while (client_retries(client, &request, outcome, problem));
    return *is_stored = request.has_succeeded;
}

bool offsets_store(struct client *client, const struct reading *reading, struct cursor *cursors,
                   size_t count, struct problem *problem)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    bool is_well = true;
    bool is_stored = false;
    for (size_t i = 0; i < count && is_well; i++) {
        is_well = !cursors[i].is_moved || add_position(list, reading->topic, &cursors[i]);
    }
    if (had_memory(is_well, problem) && list->cnt > 0) {
        client->has_work_in_hand = true;
        is_well = commit_patiently(client, reading, list, &is_stored, problem);
        client->has_work_in_hand = false;
    }
    for (size_t i = 0; i < count && is_stored; i++) {
        cursors[i].is_moved = false;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return is_well;
}
