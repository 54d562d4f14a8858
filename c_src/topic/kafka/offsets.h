/* Positions on Kafka: a consumer group's offsets, with the last timestamp as their metadata. */
#pragma once

#include "topic/kafka/client.h"
#include "topic/source.h"

struct group_id {
    char string[1024];
};

/* The owner's consumer group. */
struct group_id group_id_of(const struct position_owner *owner);

/* The cursors' partitions, each at `offset`, or with RD_KAFKA_OFFSET_STORED at its cursor's. */
rd_kafka_topic_partition_list_t *offsets_list(const struct reader *reader, int64_t offset);

/* Fills in each cursor's first and end, and whether its position is lost. */
bool offsets_survey(struct client *client, struct reader *reader, struct error *error);

/* Sets up the cursors, of which only the partitions are known, and surveys them. */
bool offsets_load(struct client *client, struct reader *reader, struct error *error);

/* Whether no cursor is lost. The error names what is missing. */
bool offsets_check(const struct reader *reader, struct error *error);

/* As reader_store. */
bool offsets_store(struct client *client, const struct reading *reading, struct cursor *cursors,
                   size_t count, struct error *error);

/* One try at storing the cursors' partitions again as they are stored now, which restarts the time
 * after which Kafka deletes them. An offset between `gap_starts[i]` and its cursor moves up to
 * that. */
rd_kafka_resp_err_t offsets_renew(struct client *client, const struct reader *reader,
                                  const int64_t *gap_starts);
