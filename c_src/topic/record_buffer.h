/* Records on their way to one topic. Payloads are written straight into `lines`, each with a
 * newline after it, so that a file takes them in one write. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/record.h"

struct buffered_record {
    size_t end; /* in `lines`, after its newline */
    /* The key and the headers, in `metadata`. */
    size_t metadata_start;
    size_t metadata_count;
    /* Of the record that it comes from. The partition chooses its own. */
    int64_t partition;
    int64_t offset;
    int64_t received_at; /* 0 for the time of sending */
    /* Set by a writer: why the topic will never take it, or NULL. */
    const char *refusal;
    bool is_too_large;
    int delivery; /* for the writer to use */
};

/* Running out of memory sets `lines.failed`. */
struct record_buffer {
    const char *topic;
    /* A rule chose the topic, so if it is missing or closed to us that is only a refusal. */
    bool is_routed;
    struct buf lines;
    struct buf metadata;
    struct buffered_record *items;
    size_t count;
    size_t capacity;
    size_t refused_count;
    struct text *unpacked;
    size_t unpacked_capacity;
};

static inline struct record_buffer record_buffer_make(const char *topic)
{
    return (struct record_buffer){.topic = topic};
}

/* Makes a record of the line that was added to `lines`, with the key and the headers of `source`.
 */
void record_buffer_close(struct record_buffer *buffer, const struct record *source);

/* Adds the record itself, with its receive time. */
void record_buffer_add(struct record_buffer *buffer, const struct record *record);

/* The record's origin has no topic. It lasts until the next call. */
struct record record_buffer_at(struct record_buffer *buffer, size_t index);

struct refusal {
    size_t index;
    const char *reason;
    struct record record;
    struct error error;
};

/* Goes through the refused records, from `*next` 0 until it returns false. */
bool record_buffer_next_refusal(struct record_buffer *buffer, size_t *next,
                                struct refusal *refusal);

static inline size_t record_buffer_size(const struct record_buffer *buffer)
{
    return buffer->lines.size + buffer->metadata.size;
}

void record_buffer_clear(struct record_buffer *buffer);
void record_buffer_free(struct record_buffer *buffer);
