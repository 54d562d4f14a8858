/* A growing run of bytes. Start from `{0}`.
 *
 * A failed allocation sets `failed` and leaves the contents incomplete, so a writer may append
 * many times and must check once, before it uses the bytes. */
#pragma once

#include "base/text.h"

#include <stdint.h>

struct buf {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

bool buf_grow(struct buf *buf, size_t extra);
void buf_free(struct buf *buf);

/* Room for `extra` bytes at the end, or NULL. The caller adds what it used to `size`. */
static inline char *buf_reserve(struct buf *buf, size_t extra)
{
    if (buf->capacity - buf->size <= extra && !buf_grow(buf, extra)) {
        return NULL;
    }
    return buf->data + buf->size;
}

static inline void buf_append(struct buf *buf, struct text text)
{
    char *end = buf_reserve(buf, text.size);
    if (end != NULL && text.size > 0) {
        memcpy(end, text.data, text.size);
        buf->size += text.size;
    }
}

static inline void buf_append_string(struct buf *buf, const char *string)
{
    buf_append(buf, text_of(string));
}

static inline void buf_append_byte(struct buf *buf, char byte)
{
    buf_append(buf, (struct text){&byte, 1});
}

void buf_append_format(struct buf *buf, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void buf_append_decimal(struct buf *buf, int64_t value);

static inline struct text buf_text(const struct buf *buf)
{
    return (struct text){buf->data != NULL ? buf->data : "", buf->size};
}

/* Gives back the memory of an empty buf that has grown past `kept` bytes. */
void buf_trim(struct buf *buf, size_t kept);

/* Removes the first `count` bytes. */
void buf_drop(struct buf *buf, size_t count);

/* Grows an array of `capacity` items to hold `needed`. Returns its new address, or NULL with the
 * array left as it was. */
void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
