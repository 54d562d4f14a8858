#include "topic/batch.h"

#include <stdlib.h>

static struct text copy_text(struct batch *batch, struct text text)
{
    struct buf *copies = &batch->copies;
    if (text.data == NULL) {
        return text;
    }
    batch->copied_size += text.size;
    const char *copy = NULL;
    if (copies->size + text.size < 2 * BATCH_BYTES &&
        buf_reserve(copies, 2 * BATCH_BYTES - copies->size) != NULL) {
        copy = copies->data + copies->size;
        buf_append(copies, text);
    } else {
        copy = arena_string(&batch->arena, text);
    }
    batch->failed |= copy == NULL;
    return (struct text){copy, copy != NULL ? text.size : 0};
}

void batch_copy(struct batch *batch, struct record *record)
{
    size_t count = record->header_text_count;
    struct text *headers = count > 0 ? arena_array(&batch->arena, count, sizeof *headers) : NULL;
    batch->failed |= count > 0 && headers == NULL;
    record->header_text_count = headers != NULL ? count : 0;
    for (size_t i = 0; i < record->header_text_count; i++) {
        headers[i] = copy_text(batch, record->headers[i]);
    }
    record->headers = headers;
    record->key = copy_text(batch, record->key);
    record->payload = copy_text(batch, record->payload);
}

struct offset batch_offset_after(const struct batch *batch, const struct record *record)
{
    if (record + 1 == batch->records + batch->count) {
        return batch->end;
    }
    struct offset next = {.value = record[1].origin.offset};
    if (batch->has_digests) {
        next.digest = digest_before(
            (struct text){batch->bytes.data, (size_t)(next.value - batch->bytes_offset)});
    }
    return next;
}

void batch_clear(struct batch *batch)
{
    batch->count = batch->bytes.size = batch->copies.size = batch->copied_size = 0;
    batch->has_digests = false;
    buf_trim(&batch->bytes, KEPT_BUFFER_BYTES);
    arena_free(&batch->arena);
}

void batch_free(struct batch *batch)
{
    free(batch->records);
    buf_free(&batch->bytes);
    buf_free(&batch->copies);
    arena_free(&batch->arena);
    *batch = (struct batch){0};
}
