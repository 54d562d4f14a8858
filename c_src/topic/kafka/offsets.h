/* Positions on Kafka: a consumer group's offsets, with the last timestamp as their metadata. */
#pragma once

#include "topic/kafka/client.h"
#include "topic/source.h"

struct group_id {
    char string[1024];
};

/* The owner's consumer group. */
struct group_id group_id_of(const struct position_owner *owner);

/* The source's partitions, each at `offset`, or with RD_KAFKA_OFFSET_STORED at its read offset. */
rd_kafka_topic_partition_list_t *offsets_list(const struct source *source, int64_t offset);

/* Fills in each partition's first and end, and whether its position is lost. */
bool offsets_find_range(struct client *client, struct source *source, struct error *error);

/* Loads the position and the offset range of each partition, of which only the id is known. */
bool offsets_load(struct client *client, struct source *source, struct error *error);

/* Whether no partition is lost. The error names what is missing. */
bool offsets_check(const struct source *source, struct error *error);

/* As source_commit_these. */
bool offsets_store(struct client *client, const struct source_options *options,
                   struct partition *partitions, size_t count, struct error *error);

/* One try at storing the source's positions again as they are stored now, which restarts the time
 * after which Kafka deletes them. An offset between `gap_starts[i]` and its partition's read offset
 * moves up to the latter. */
rd_kafka_resp_err_t offsets_renew(struct client *client, const struct source *source,
                                  const int64_t *gap_starts);
