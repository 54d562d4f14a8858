#include "topic/record_buffer.h"

#include "base/bounds.h"

#include <stdlib.h>

#define NULL_LABEL SIZE_MAX

/* A label is its size and then its bytes. */
static void pack_label(struct buf *metadata, struct text label)
{
    size_t size = label.data != NULL ? label.size : NULL_LABEL;
    buf_append(metadata, (struct text){(const char *)&size, sizeof size});
    if (label.data != NULL) {
        buf_append(metadata, label);
    }
}

static struct text unpack_label(const char **at)
{
    size_t size = 0;
    memcpy(&size, *at, sizeof size);
    *at += sizeof size;
    struct text label = size != NULL_LABEL ? (struct text){*at, size} : (struct text){0};
    *at += label.size;
    return label;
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
        entry->label_count = 1 + source->header_text_count;
        pack_label(&buffer->metadata, source->key);
        for (size_t i = 0; i < source->header_text_count; i++) {
            pack_label(&buffer->metadata, source->headers[i]);
        }
        buffer->lines.failed |= buffer->metadata.failed;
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

void record_buffer_add_as_line(struct record_buffer *buffer, const struct record *record)
{
    size_t start = buffer->lines.size;
    record_buffer_add(buffer, record);
    for (size_t i = start; !buffer->lines.failed && i < buffer->lines.size - 1; i++) {
        if (buffer->lines.data[i] == '\n') {
            buffer->lines.data[i] = ' ';
        }
    }
}

bool record_buffer_unpack(struct record_buffer *buffer, size_t index, struct record *record)
{
    const struct buffered_record *entry = &buffer->items[index];
    size_t start = index > 0 ? entry[-1].end : 0;
    *record = (struct record){.origin = {.partition = entry->partition, .offset = entry->offset},
                              .has_received_at = entry->received_at != 0,
                              .received_at = entry->received_at,
                              .payload = {buffer->lines.data + start, entry->end - start - 1}};
    if (entry->label_count == 0) {
        return true;
    }
    if (entry->label_count > buffer->unpacked_capacity) {
        struct text *grown = array_grow(buffer->unpacked, &buffer->unpacked_capacity,
                                        entry->label_count, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        buffer->unpacked = grown;
    }
    const char *at = buffer->metadata.data + entry->metadata_start;
    for (size_t i = 0; i < entry->label_count; i++) {
        buffer->unpacked[i] = unpack_label(&at);
    }
    record->key = buffer->unpacked[0];
    record->headers = buffer->unpacked + 1;
    record->header_text_count = entry->label_count - 1;
    return true;
}

void record_buffer_explain(const struct record_buffer *buffer, size_t index, struct error *error)
{
    const struct buffered_record *entry = &buffer->items[index];
    error_set(error, entry->is_too_large ? ERROR_TOO_LARGE : ERROR_REFUSED, NO_OFFSET,
              "Expected the topic %s to take the record, found a refusal (%s).", buffer->topic,
              entry->refusal);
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
