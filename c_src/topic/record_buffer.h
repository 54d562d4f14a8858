/* Records on their way to one topic. Payloads are written straight into `lines`, each with a
 * newline after it, so that a file takes them in one write. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/record.h"

struct parcel {
    size_t end; /* in `lines`, after its newline */
    /* The key and the headers, in `labels`. */
    size_t labels_start;
    size_t label_count;
    /* Of the record that it comes from. The partition chooses its own. */
    int64_t partition;
    int64_t offset;
    int64_t received_at; /* 0 for the time of sending */
    /* Set by a writer: why the topic will never take it, or NULL. */
    const char *refusal;
    bool is_too_large;
};

/* Start with `topic` set. Running out of memory sets `lines.failed`. */
struct parcels {
    const char *topic;
    /* A rule chose the topic. If it is missing or closed to us, that is a refusal and no failure.
     */
    bool is_routed;
    struct buf lines;
    struct buf labels;
    struct parcel *items;
    size_t count;
    size_t capacity;
    size_t refused_count;
    struct text *unpacked;
    size_t unpacked_capacity;
};

/* Makes a parcel of what was added to `lines`, with the key and the headers of `source`. */
void parcels_close(struct parcels *parcels, const struct record *source);

/* Adds the record itself, with its receive time. */
void parcels_add(struct parcels *parcels, const struct record *record);

/* The same for valid JSON, with spaces in place of its line breaks. */
void parcels_add_as_line(struct parcels *parcels, const struct record *record);

/* A parcel as a record, whose origin has no topic. It lasts until the next call. False when memory
 * runs out. */
bool parcels_unpack(struct parcels *parcels, size_t index, struct record *record);

/* Why a parcel was refused. */
void parcels_explain(const struct parcels *parcels, size_t index, struct error *error);

static inline size_t parcels_size(const struct parcels *parcels)
{
    return parcels->lines.size + parcels->labels.size;
}

void parcels_clear(struct parcels *parcels);
void parcels_free(struct parcels *parcels);
