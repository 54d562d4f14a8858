/* Some consecutive messages of a file, and what `normalize` makes of them. Making that touches
 * nothing else, so any thread may. */
#pragma once

#include "engine/decoder.h"
#include "metrics/counters.h"
#include "topic/stream/splitter.h"

enum format {
    FORMAT_JSON,
    FORMAT_ETF,
};

/* How the messages of one file are treated. */
struct treatment {
    const char *file;
    struct text topic; /* the file's name for a dead letter, or no data when none are wanted */
    enum layout layout;
    enum format format;
};

/* Start from `{0}`, and reuse it. */
struct chunk {
    struct treatment treatment;
    uint64_t bytes_read; /* of the file, so compressed if that is */

    /* Messages that wait for chunk_work: each a piece, whose bytes are in `bytes` in turn. */
    bool is_postponed;
    struct buf pieces;
    struct buf bytes;
    size_t piece_count;
    size_t piece_bytes;

    struct buf results;
    struct buf dead_letters;
    struct buf rejections;
    /* Each behind a byte with its size. Which names get a count of their own depends on all the
     * chunks before. */
    struct buf dropped_names;
    struct counters counters;
    bool suspects_envelopes;
    /* A syntax error at `broken_at` has cost the rest of the file. */
    bool is_broken;
    struct location broken_at;
};

/* Normalizes a message now. */
void chunk_process(struct chunk *chunk, struct decoder *decoder, const struct piece *piece);

/* Keeps a copy of a message for chunk_work. */
void chunk_postpone(struct chunk *chunk, const struct piece *piece);
void chunk_work(struct chunk *chunk, struct decoder *decoder);

/* Adds its counts to `counters`. False if memory ran out for any part of the chunk. */
bool chunk_count(struct chunk *chunk, struct counters *counters);

/* Frees each buffer that has grown past `kept_bytes`, so with 0 the whole chunk. */
void chunk_clear(struct chunk *chunk, size_t kept_bytes);
