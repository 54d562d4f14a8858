/* A result that is held back, with a copy of all that it points to. */
#pragma once

#include "engine/sink.h"
#include "engine/timestamp.h"

#define CACHE_LINE_BYTES 64

enum placement {
    PLACEMENT_PENDING, /* it has yet to be judged by the messages that follow it */
    PLACEMENT_SORTED,  /* it leaves at its own time */
    /* All others leave where they came. */
    PLACEMENT_UNTIMED,
    /* These have a big delay against `reference`. */
    PLACEMENT_LATE,
    PLACEMENT_AHEAD,    /* of the clock, or of the messages that follow it */
    PLACEMENT_MISDATED, /* against its receive time */
};

struct entry {
    /* In the order of arrival. */
    struct entry *older;
    struct entry *newer;
    int64_t offset; /* the record's, in the same cache line as the links */
    enum placement placement;
    bool is_repeat;
    int64_t reference;
    int64_t original_timestamp; /* of a repeat */
    struct instant arrival;
    /* Where judging it again would start from. */
    int64_t horizon;
    int64_t previous_timestamp;
    int64_t first_needed;
    /* Of the messages from here to the next entry that have left for being ahead, or INT64_MAX. */
    int64_t lowest_ahead;
    size_t cost; /* against `reorder_memory` */
    struct result result;
    struct record record;
    struct text headers[]; /* and then the bytes */
};

/* Free it with `free`. NULL when memory runs out. */
struct entry *entry_new(const struct result *result, struct instant arrival);

static inline bool entry_has_big_delay(const struct entry *entry)
{
    return entry->placement >= PLACEMENT_LATE;
}

/* Entries by timestamp, and then by offset. It starts as zeros. */
struct entry_heap {
    struct heap_item {
        int64_t timestamp;
        int64_t offset;
        struct entry *entry;
    } * items;
    size_t count;
    size_t capacity;
};

/* False when memory runs out. */
bool entry_heap_reserve(struct entry_heap *heap, size_t capacity);

/* There must be room. */
void entry_heap_push(struct entry_heap *heap, struct entry *entry);

void entry_heap_pop(struct entry_heap *heap);

static inline struct entry *entry_heap_top(const struct entry_heap *heap)
{
    return heap->count > 0 ? heap->items->entry : NULL;
}

/* Starts to load the entry that leaves next. */
static inline void entry_heap_prefetch(const struct entry_heap *heap)
{
    for (size_t at = 0; heap->count > 0 && at < sizeof(struct entry); at += CACHE_LINE_BYTES) {
        __builtin_prefetch((const char *)heap->items->entry + at);
    }
}
