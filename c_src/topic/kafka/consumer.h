/* The state of a Kafka source, shared by the file that reads records and the one that gets and
 * gives up partitions. */
#pragma once

#include "topic/kafka/offsets.h"

struct consumer {
    struct source base;
    struct client client;
    bool is_closing;
    /* librdkafka's callbacks cannot return a failure, so they leave it here. */
    bool has_failed;
    struct error failure;

    /* The group is taking the partitions away, and the engine has been told so. */
    bool is_revoking;
    bool has_said_revoked;

    rd_kafka_queue_t *queue;     /* that wakes the source's thread, or NULL */
    rd_kafka_message_t *message; /* the next one, or NULL */
    struct text *headers;
    size_t header_capacity;
    size_t read_since_wake;
    int64_t metadata_due_ms;
    int64_t renewal_due_ms;
    /* For each partition, the offset after its last record. From there to the read offset is no
     * record. */
    int64_t *gap_starts;
};

/* Connects, and takes its partitions or joins the group that hands them out. */
bool consumer_start(struct consumer *consumer, struct error *error);

/* Finishes a revocation. */
void consumer_give_up_partitions(struct consumer *consumer);

void consumer_stop(struct consumer *consumer);
