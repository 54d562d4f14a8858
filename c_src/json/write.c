#include "json/write.h"

#include "json/vector.h"

#include <stdio.h>

/* Each element is written with a comma after it, and the last comma becomes the bracket. */
static void close_with(struct buf *out, const struct token *container, char bracket)
{
    if (container->size > 0 && !out->failed) {
        out->size--;
    }
    buf_append_byte(out, bracket);
}

static void write_member(struct buf *out, const struct tape *tape, const struct token *key)
{
    buf_append(out, token_source(tape, key));
    buf_append_byte(out, ':');
    write_json_value(out, tape, key + 1);
    buf_append_byte(out, ',');
}

static void write_object(struct buf *out, const struct tape *tape, const struct token *object)
{
    buf_append_byte(out, '{');
    if (object->flags & TOKEN_EDITED) {
        for (size_t i = 0; i < object->size; i++) {
            write_member(out, tape, tape_member(tape, object, i));
        }
    } else {
        const struct token *end = object + object->span;
        for (const struct token *key = object + 1; key < end; key += key_span(key)) {
            if (!(key->flags & TOKEN_DUPLICATE)) {
                write_member(out, tape, key);
            }
        }
    }
    close_with(out, object, '}');
}

static void write_array(struct buf *out, const struct tape *tape, const struct token *array)
{
    buf_append_byte(out, '[');
    for (const struct token *item = array + 1; item < array + array->span;
         item += token_span(item)) {
        write_json_value(out, tape, item);
        buf_append_byte(out, ',');
    }
    close_with(out, array, ']');
}

void write_json_value(struct buf *out, const struct tape *tape, const struct token *value)
{
    bool edited = value->flags & TOKEN_EDITED;
    if (!edited && (tape->compact || value->kind < TOKEN_ARRAY)) {
        buf_append(out, token_source(tape, value));
    } else if (value->kind == TOKEN_OBJECT) {
        write_object(out, tape, value);
    } else if (value->kind == TOKEN_ARRAY) {
        write_array(out, tape, value);
    } else if (value->kind == TOKEN_STRING) {
        write_json_string(out, token_text(tape, value));
    } else {
        buf_append_decimal(out, value->integer);
    }
}

static void write_escape(struct buf *out, unsigned char byte)
{
    static const char letters[] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    char escape[sizeof "\\u0000"] = {'\\', letters[byte]};
    if (escape[1] == '\0') {
        (void)snprintf(escape, sizeof escape, "\\u%04x", byte);
    }
    buf_append_string(out, escape);
}

/* Whether any of eight bytes is a quote, a backslash or a control character. */
static inline bool has_string_stop(uint64_t word)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    uint64_t borrows = (word - each_byte * 0x20) | ((word ^ each_byte * '"') - each_byte) |
                       ((word ^ each_byte * '\\') - each_byte);
    return (borrows & ~word & each_byte * 0x80) != 0;
}

/* Unlike plain_run, it needs no padding. */
static inline const char *find_string_stop(const char *at, const char *end)
{
    while (end - at >= 8 && !has_string_stop(load_word(at))) {
        at += 8;
    }
    while (at < end && !is_string_stop(*at)) {
        at++;
    }
    return at;
}

void write_json_string(struct buf *out, struct text text)
{
    buf_append_byte(out, '"');
    const char *end = text.data + text.size;
    for (const char *plain = text.data; plain < end;) {
        const char *stop = find_string_stop(plain, end);
        buf_append(out, text_between(plain, stop));
        if (stop == end) {
            break;
        }
        write_escape(out, (unsigned char)*stop);
        plain = stop + 1;
    }
    buf_append_byte(out, '"');
}
