/* A librdkafka producer and the topics that it knows. */
#pragma once

#include "base/clock.h"
#include "base/record.h"
#include "topic/kafka/client.h"
#include "topic/topic_map.h"

struct destination {
    struct topic_map_entry entry;
    rd_kafka_topic_t *handle;       /* or NULL */
    struct topic_metadata metadata; /* no partitions while it is to be looked up */
    int64_t metadata_due_ms;
    /* Set when a rule's topic has stalled, and 0 once it takes records again. */
    int64_t refused_until_ms;
    /* The buffer whose first batch is with the library, and has yet to be waited for, or NULL. */
    const struct record_buffer *queued;
    uint64_t last_send; /* the number of the writer's last send that had records for it */
};

static inline bool destination_is_ready(const struct destination *destination)
{
    return destination->metadata.partition_count > 0 &&
           clock_monotonic_ms() < destination->metadata_due_ms;
}

/* An amount of the library's queue, which all topics share. */
struct queue_room {
    size_t bytes;
    size_t count;
};

struct producer {
    const struct config *config;
    struct client client;
    /* The most that the library puts in one batch. */
    size_t batch_bytes;
    size_t batch_count;
    /* What its queue holds beyond one such batch. */
    struct queue_room spare;
    /* How long a rule's topic may take nothing while the brokers answer. */
    size_t stall_ms;
    struct topic_map destinations;
};

static inline struct producer producer_make(const struct config *config,
                                            struct cancellation *cancellation)
{
    return (struct producer){.config = config, .client = client_make(cancellation)};
}

bool producer_connect(struct producer *producer, struct error *error);

/* Drops what is under way, so that the library no longer points into any record. */
void producer_disconnect(struct producer *producer);

/* Returns NULL with an error. */
static inline struct destination *producer_find(struct producer *producer, const char *topic,
                                                struct error *error)
{
    return topic_map_find(&producer->destinations, topic, sizeof(struct destination), error);
}

/* Connects again if need be, and leaves the destination with partitions or with a fault: a denial,
 * or that it has been missing for `wait_ms`. `partition_count` is as for writer_prepare. */
bool producer_prepare(struct producer *producer, struct destination *destination,
                      size_t partition_count, int wait_ms, struct error *error);

/* Unless this fails, a later rd_kafka_flush sets `*outcome`. The payload must last until then. */
rd_kafka_resp_err_t producer_enqueue(struct producer *producer, const struct destination *to,
                                     const struct record *record, int *outcome);

void producer_free(struct producer *producer);
