#include "topic/record_buffer.h"

#include "base/bounds.h"

#include <stdlib.h>

#define NULL_LABEL SIZE_MAX

/* A label is its size and then its bytes. */
static void pack_label(struct buf *labels, struct text label)
{
    size_t size = label.data != NULL ? label.size : NULL_LABEL;
    buf_append(labels, (struct text){(const char *)&size, sizeof size});
    if (label.data != NULL) {
        buf_append(labels, label);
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

void parcels_close(struct parcels *parcels, const struct record *source)
{
    if (parcels->count == parcels->capacity) {
        struct parcel *grown =
            array_grow(parcels->items, &parcels->capacity, parcels->count + 1, sizeof *grown);
        if (grown == NULL) {
            parcels->lines.failed = true;
            return;
        }
        parcels->items = grown;
    }
    struct parcel *parcel = &parcels->items[parcels->count++];
    *parcel = (struct parcel){.end = parcels->lines.size,
                              .labels_start = parcels->labels.size,
                              .partition = source->origin.partition,
                              .offset = source->origin.offset};
    if (source->key.data != NULL || source->header_text_count > 0) {
        parcel->label_count = 1 + source->header_text_count;
        pack_label(&parcels->labels, source->key);
        for (size_t i = 0; i < source->header_text_count; i++) {
            pack_label(&parcels->labels, source->headers[i]);
        }
        parcels->lines.failed |= parcels->labels.failed;
    }
}

void parcels_add(struct parcels *parcels, const struct record *record)
{
    buf_append(&parcels->lines, record->payload);
    buf_append_byte(&parcels->lines, '\n');
    parcels_close(parcels, record);
    if (!parcels->lines.failed && record->has_received_at && record->received_at > 0) {
        parcels->items[parcels->count - 1].received_at = record->received_at;
    }
}

void parcels_add_as_line(struct parcels *parcels, const struct record *record)
{
    size_t start = parcels->lines.size;
    parcels_add(parcels, record);
    for (size_t i = start; !parcels->lines.failed && i < parcels->lines.size - 1; i++) {
        if (parcels->lines.data[i] == '\n') {
            parcels->lines.data[i] = ' ';
        }
    }
}

bool parcels_unpack(struct parcels *parcels, size_t index, struct record *record)
{
    const struct parcel *parcel = &parcels->items[index];
    size_t start = index > 0 ? parcel[-1].end : 0;
    *record = (struct record){.origin = {.partition = parcel->partition, .offset = parcel->offset},
                              .has_received_at = parcel->received_at != 0,
                              .received_at = parcel->received_at,
                              .payload = {parcels->lines.data + start, parcel->end - start - 1}};
    if (parcel->label_count == 0) {
        return true;
    }
    if (parcel->label_count > parcels->unpacked_capacity) {
        struct text *grown = array_grow(parcels->unpacked, &parcels->unpacked_capacity,
                                        parcel->label_count, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        parcels->unpacked = grown;
    }
    const char *at = parcels->labels.data + parcel->labels_start;
    for (size_t i = 0; i < parcel->label_count; i++) {
        parcels->unpacked[i] = unpack_label(&at);
    }
    record->key = parcels->unpacked[0];
    record->headers = parcels->unpacked + 1;
    record->header_text_count = parcel->label_count - 1;
    return true;
}

void parcels_explain(const struct parcels *parcels, size_t index, struct error *error)
{
    const struct parcel *parcel = &parcels->items[index];
    error_set(error, parcel->is_too_large ? ERROR_TOO_LARGE : ERROR_REFUSED, NO_OFFSET,
              "Expected the topic %s to take the record, found a refusal (%s).", parcels->topic,
              parcel->refusal);
}

void parcels_clear(struct parcels *parcels)
{
    parcels->lines.size = 0;
    parcels->labels.size = 0;
    buf_trim(&parcels->lines, KEPT_BUFFER_BYTES);
    buf_trim(&parcels->labels, KEPT_BUFFER_BYTES);
    parcels->count = 0;
    parcels->refused_count = 0;
}

void parcels_free(struct parcels *parcels)
{
    buf_free(&parcels->lines);
    buf_free(&parcels->labels);
    free(parcels->items);
    free(parcels->unpacked);
    *parcels = (struct parcels){.topic = parcels->topic, .is_routed = parcels->is_routed};
}
