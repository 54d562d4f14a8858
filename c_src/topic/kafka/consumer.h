/* The state of a Kafka reader, shared by the file that reads records and the one that gets and
 * gives up partitions. */
#pragma once

#include "topic/kafka/offsets.h"

struct consumer {
    struct reader base;
    struct client client;
    bool is_closing;
    /* librdkafka's callbacks cannot return a failure, so they leave it here. */
    bool has_failed;
    struct error failure;

    rd_kafka_message_t *message;
    bool is_message_new;
    struct cursor *recent_cursor;
    struct text *headers;
    size_t header_capacity;
    size_t read_since_nudge;
    int64_t layout_due_ms;
    int64_t renewal_due_ms;
    /* For each cursor, the offset after its last record. From there to the cursor is no record. */
    int64_t *gap_starts;
};

/* Connects, and takes its partitions or joins the group that hands them out. */
bool consumer_start(struct consumer *consumer, struct error *error);

void consumer_stop(struct consumer *consumer);
