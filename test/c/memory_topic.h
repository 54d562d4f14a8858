/* A back end that keeps its topics in memory, and can go wrong at any step. */
#pragma once

#include "topic/backend.h"

enum {
    MEMORY_TOPIC_COUNT = 4,
    MEMORY_PARTITION_COUNT = 2,
};

/* Lines. Those beyond `durable_size` are lost in a crash. */
struct memory_partition {
    struct buf lines;
    size_t durable_size;
    struct position committed;
};

enum fault {
    FAULT_NONE,
    FAULT_FAILURE, /* of whichever call takes the step */
    FAULT_STOP,
    FAULT_REBALANCE, /* at the first poll from the step on */
};

struct memory_backend {
    struct backend base;
    struct memory_topic {
        const char *name;
        struct memory_partition partitions[MEMORY_PARTITION_COUNT];
    } topics[MEMORY_TOPIC_COUNT];
    size_t batch_records;
    /* Each poll, send, sync and commit is a step. */
    size_t step_count;
    enum fault fault;
    size_t fault_step;
    /* The topic refuses each record that has the text. */
    const char *refusing_topic;
    const char *refused_text;
    /* Called before a position is stored. */
    void (*on_commit)(struct memory_backend *, int32_t partition, struct position);
};

/* It takes over the reference to the config. A record's offset is its place in bytes. */
struct memory_backend memory_backend_make(const struct config *config);

struct memory_partition *memory_partition(struct memory_backend *backend, const char *topic,
                                          int64_t partition);

/* Loses what was not synced, and forgets the fault. */
void memory_crash(struct memory_backend *backend);
