#include "topic/record_buffer.h"

#include "base/bounds.h"

#include <stdlib.h>

#define NULL_SIZE SIZE_MAX

/* A key, or the name or the value of a header, is its size and then its bytes. */
static void pack_text(struct buf *metadata, struct text text)
{
    size_t size = text.data != NULL ? text.size : NULL_SIZE;
    buf_append(metadata, (struct text){(const char *)&size, sizeof size});
    if (text.data != NULL) {
        buf_append(metadata, text);
    }
}

static struct text unpack_text(const char **at)
{
    size_t size = 0;
    memcpy(&size, *at, sizeof size);
    *at += sizeof size;
    struct text text = size != NULL_SIZE ? (struct text){*at, size} : (struct text){0};
    *at += text.size;
    return text;
}

/* So that unpacking cannot fail. */
static bool reserve_unpacked(struct record_buffer *buffer, size_t count)
{
    struct text *room =
        count <= buffer->unpacked_capacity
            ? buffer->unpacked
            : array_grow(buffer->unpacked, &buffer->unpacked_capacity, count, sizeof *room);
    buffer->unpacked = room != NULL ? room : buffer->unpacked;
    return room != NULL;
}

void record_buffer_close(struct record_buffer *buffer, const struct record *source)
{
    if (buffer->count == buffer->capacity) {
        struct buffered_record *grown =
            array_grow(buffer->items, &buffer->capacity, buffer->count + 1, sizeof *grown);
        if (grown == NULL) {
            buffer->lines.failed = true;
            return;
        }
        buffer->items = grown;
    }
    struct buffered_record *entry = &buffer->items[buffer->count++];
    *entry = (struct buffered_record){.end = buffer->lines.size,
                                      .metadata_start = buffer->metadata.size,
                                      .partition = source->origin.partition,
                                      .offset = source->origin.offset};
    if (source->key.data != NULL || source->header_text_count > 0) {
        entry->metadata_count = 1 + source->header_text_count;
        pack_text(&buffer->metadata, source->key);
        for (size_t i = 0; i < source->header_text_count; i++) {
            pack_text(&buffer->metadata, source->headers[i]);
        }
        buffer->lines.failed |=
            buffer->metadata.failed || !reserve_unpacked(buffer, entry->metadata_count);
    }
}

void record_buffer_add(struct record_buffer *buffer, const struct record *record)
{
    buf_append(&buffer->lines, record->payload);
    buf_append_byte(&buffer->lines, '\n');
    record_buffer_close(buffer, record);
    if (!buffer->lines.failed && record->has_received_at && record->received_at > 0) {
        buffer->items[buffer->count - 1].received_at = record->received_at;
    }
}

struct record record_buffer_at(struct record_buffer *buffer, size_t index)
{
    const struct buffered_record *entry = &buffer->items[index];
    size_t start = index > 0 ? entry[-1].end : 0;
    struct record record = {.origin = {.partition = entry->partition, .offset = entry->offset},
                            .has_received_at = entry->received_at != 0,
                            .received_at = entry->received_at,
                            .payload = {buffer->lines.data + start, entry->end - start - 1}};
    if (entry->metadata_count > 0) {
        const char *at = buffer->metadata.data + entry->metadata_start;
        for (size_t i = 0; i < entry->metadata_count; i++) {
            buffer->unpacked[i] = unpack_text(&at);
        }
        record.key = buffer->unpacked[0];
        record.headers = buffer->unpacked + 1;
        record.header_text_count = entry->metadata_count - 1;
    }
    return record;
}

bool record_buffer_next_refusal(struct record_buffer *buffer, size_t *next, struct refusal *refusal)
{
    while (buffer->refused_count > 0 && *next < buffer->count) {
        const struct buffered_record *entry = &buffer->items[(*next)++];
        if (entry->refusal != NULL) {
            refusal->index = *next - 1;
            refusal->reason = entry->refusal;
            refusal->record = record_buffer_at(buffer, refusal->index);
            error_set(&refusal->error, entry->is_too_large ? ERROR_TOO_LARGE : ERROR_REFUSED,
                      NO_OFFSET, "Expected the topic %s to take the record, found a refusal (%s).",
                      buffer->topic, entry->refusal);
            return true;
        }
    }
    return false;
}

void record_buffer_clear(struct record_buffer *buffer)
{
    buffer->lines.size = 0;
    buffer->metadata.size = 0;
    buf_trim(&buffer->lines, KEPT_BUFFER_BYTES);
    buf_trim(&buffer->metadata, KEPT_BUFFER_BYTES);
    buffer->count = 0;
    buffer->refused_count = 0;
}

void record_buffer_free(struct record_buffer *buffer)
{
    buf_free(&buffer->lines);
    buf_free(&buffer->metadata);
    free(buffer->items);
    free(buffer->unpacked);
    *buffer = (struct record_buffer){.topic = buffer->topic, .is_routed = buffer->is_routed};
}
