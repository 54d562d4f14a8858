#include "engine/entry.h"

#include <stdlib.h>

/* With few sizes, the allocator gives back what has just been freed, which is still in the cache.
 */
#define SIZE_STEP 0x7FU

static struct text copy_text(char **room, struct text text)
{
    if (text.data == NULL) {
        return text;
    }
    *room += text.size;
    return (struct text){memcpy(*room - text.size, text.data, text.size), text.size};
}

static size_t measure_record(const struct record *record)
{
    size_t size = record->key.size + record->payload.size;
    for (size_t i = 0; i < record->header_text_count; i++) {
        size += sizeof(struct text) + record->headers[i].size;
    }
    return size;
}

struct entry *entry_new(const struct result *result, struct instant arrival)
{
    const struct record *record = result->record;
    size_t record_size = measure_record(record);
    size_t result_size = result->dropped.size + result->rendered.size + result->annotation.size;
    struct entry *entry = malloc((sizeof *entry + record_size + result_size) | SIZE_STEP);
    if (entry == NULL) {
        return NULL;
    }
    /* With this allowance, the cost and so the order of an ordinary stream do not depend on how the
     * sink renders it. */
    size_t allowance = 2 * record_size + 256;
    entry->offset = record->origin.offset;
    entry->placement = PLACEMENT_PENDING;
    entry->is_repeat = false;
    entry->lowest_ahead = INT64_MAX;
    entry->arrival = arrival;
    entry->cost = sizeof *entry + record_size + (result_size > allowance ? result_size : allowance);
    entry->result = *result;
    entry->record = *record;
    char *room = (char *)(entry->headers + record->header_text_count);
    entry->result.record = &entry->record;
    entry->result.rendered = copy_text(&room, result->rendered);
    entry->result.dropped = copy_text(&room, result->dropped);
    entry->result.annotation = copy_text(&room, result->annotation);
    entry->record.key = copy_text(&room, record->key);
    entry->record.payload = copy_text(&room, record->payload);
    for (size_t i = 0; i < record->header_text_count; i++) {
        entry->headers[i] = copy_text(&room, record->headers[i]);
    }
    entry->record.headers = entry->headers;
    return entry;
}

bool entry_heap_reserve(struct entry_heap *heap, size_t capacity)
{
    if (capacity <= heap->capacity) {
        return true;
    }
    struct heap_item *grown = array_grow(heap->items, &heap->capacity, capacity, sizeof *grown);
    heap->items = grown != NULL ? grown : heap->items;
    return grown != NULL;
}

/* Without branches, which could not be predicted. */
static bool precedes(struct heap_item a, struct heap_item b)
{
    return (a.timestamp < b.timestamp) | ((a.timestamp == b.timestamp) & (a.offset < b.offset));
}

static void sift_up(struct entry_heap *heap, size_t index, struct heap_item item)
{
    for (; index > 0 && precedes(item, heap->items[(index - 1) / 2]); index = (index - 1) / 2) {
        heap->items[index] = heap->items[(index - 1) / 2];
    }
    heap->items[index] = item;
}

void entry_heap_push(struct entry_heap *heap, struct entry *entry)
{
    sift_up(heap, heap->count++, (struct heap_item){entry->result.timestamp, entry->offset, entry});
}

/* In a stream that is nearly sorted the last item belongs at the bottom, so it is put back from
 * there. */
void entry_heap_pop(struct entry_heap *heap)
{
    size_t index = 0;
    heap->count--;
    for (size_t child = 1; child < heap->count; child = 2 * index + 1) {
        child += (size_t)precedes(heap->items[child + 1], heap->items[child]) &
                 (size_t)(child + 1 < heap->count);
        heap->items[index] = heap->items[child];
        index = child;
    }
    sift_up(heap, index, heap->items[heap->count]);
}
