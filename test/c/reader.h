/* Reads a made-up partition through a reorder buffer and the time policy, with a clock of its own.
 */
#pragma once

#include "engine/time_policy.h"

#define NONE INT64_C(-7)

enum {
    MOST_MESSAGES = 12000
};

/* Its offset is its index. */
struct sample {
    int64_t timestamp;   /* or NONE */
    int64_t received_at; /* or NONE */
    uint64_t key;        /* or 0 */
    bool is_wrong;
};

struct output {
    int64_t offset;
    int64_t timestamp;
    enum jitter_action action;
    bool is_early;
};

struct reader {
    struct pipeline pipeline;
    struct sample samples[MOST_MESSAGES];
    size_t sample_count;
    struct output outputs[MOST_MESSAGES];
    size_t output_count;
    int64_t now;
    /* It restarts from its stored position after about one in so many outputs, unless this is 0. */
    size_t restart_odds;
    struct position position;
    struct reorder reorder;
};

/* With a window of a second, five minutes of delay and a dedupe window of ten seconds. */
struct reader *reader_new(enum delay_policy policy, int64_t now);

void reader_add(struct reader *reader, struct sample sample);

/* Reads all that has been added, and then finds the input as `kind` says. */
void reader_read(struct reader *reader, enum input_kind kind);

void reader_restart(struct reader *reader);
void reader_free(struct reader *reader);
