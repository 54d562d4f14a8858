#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed > SIZE_MAX / 4 / item_size) {
        return NULL;
    }
    size_t doubled = *capacity < 32 ? 64 : *capacity * 2;
    size_t wanted = doubled > needed ? doubled : needed;
    void *grown = realloc(items, wanted * item_size);
    if (grown != NULL) {
        *capacity = wanted;
    }
    return grown;
}

bool buf_grow(struct buf *buf, size_t extra)
{
    char *data = NULL;
    if (!buf->failed && extra < SIZE_MAX - buf->size) {
        data = array_grow(buf->data, &buf->capacity, buf->size + extra + 1, 1);
    }
    if (data == NULL) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    return true;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_trim(struct buf *buf, size_t kept)
{
    if (buf->size == 0 && buf->capacity > kept && !buf->failed) {
        buf_free(buf);
    }
}

void buf_append_format(struct buf *buf, const char *format, ...)
{
    char *string = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&string, format, arguments);
    va_end(arguments);
    if (size < 0) {
        buf->failed = true;
        return;
    }
    buf_append(buf, (struct text){string, (size_t)size});
    free(string);
}

/* Every JSON result has a timestamp, and snprintf would cost as much as scanning the message. */
void buf_append_decimal(struct buf *buf, int64_t value)
{
    char digits[sizeof "-9223372036854775808"];
    char *end = digits + sizeof digits;
    char *start = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (value < 0) {
        *--start = '-';
    }
    buf_append(buf, text_between(start, end));
}

void buf_drop(struct buf *buf, size_t count)
{
    if (count > 0) {
        buf->size -= count;
        memmove(buf->data, buf->data + count, buf->size);
    }
}
