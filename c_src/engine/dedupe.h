/* The keys of one partition's dedupe window. Nothing of it is stored: reading again from
 * dedupe_first_needed on builds the same.
 *
 * Messages are counted in blocks, which are forgotten whole, by their median timestamps. So wrong
 * timestamps neither expire keys nor keep them. */
#pragma once

#include "engine/sink.h"

enum {
    DEDUPE_BLOCK_SIZE = 1024
};

struct dedupe {
    int64_t window_ms;
    int64_t disorder_ms;
    /* Blocks and keys are numbered from the start, and each kept in a ring. */
    struct dedupe_block *blocks;
    size_t block_capacity;
    uint64_t first_block; /* that is remembered */
    uint64_t block_count;
    struct dedupe_item *keys;
    size_t key_capacity;
    uint64_t first_key;
    uint64_t key_count;
    struct dedupe_bucket *buckets;
    /* The block count when a repeat last had another timestamp than its original, or 0. */
    uint64_t shifted_until;
    int64_t timestamps[DEDUPE_BLOCK_SIZE]; /* of the newest block */
    size_t timestamp_count;
};

static inline struct dedupe dedupe_make(const struct pipeline *pipeline)
{
    return (struct dedupe){.window_ms = pipeline->dedupe_window_ms,
                           .disorder_ms = pipeline->reorder_window_ms};
}

enum dedupe_memory {
    REMEMBER_NOTHING,
    /* It may not have been passed on, and then neither would one with the same timestamp be. */
    REMEMBER_FOR_SAME_TIME,
    REMEMBER_FOR_WINDOW,
};

enum dedupe_outcome {
    DEDUPE_NEW,
    DEDUPE_REPEAT,
    DEDUPE_FAILED, /* for want of memory */
};

/* Takes the messages that have a fingerprint, in their order of arrival. For a repeat, it sets the
 * timestamp of the original. */
enum dedupe_outcome dedupe_check(struct dedupe *dedupe, const struct result *result,
                                 enum dedupe_memory memory, int64_t *original_timestamp);

/* Starts to load what checking this message will look at. */
void dedupe_prefetch(const struct dedupe *dedupe, const struct result *result);

/* An offset, or INT64_MAX if it has seen nothing. */
int64_t dedupe_first_needed(const struct dedupe *dedupe);

void dedupe_free(struct dedupe *dedupe);
