/* Writes Erlang's external term format. ei's encoders grow their buffer in small steps, check each
 * atom's encoding and have no big integers, so only its tags are used. */
#pragma once

#include "base/buf.h"

#include <ei.h>

enum {
    ETF_VERSION = 131
};

static inline void put_big_endian(char *out, uint64_t value, size_t size)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++) {
        out[i] = (char)(value >> 8 * (size - 1 - i));
    }
}

/* A tag, a number of `size` bytes, and `bytes`. */
static inline void etf_write(struct buf *out, uint8_t tag, uint64_t number, size_t size,
                             struct text bytes)
{
    size_t total = 1 + size + bytes.size;
    char *at = buf_reserve(out, total);
    if (at != NULL) {
        out->size += total;
        at[0] = (char)tag;
        put_big_endian(at + 1, number, size);
        text_copy(at + 1 + size, bytes);
    }
}

static inline void etf_head(struct buf *out, uint8_t tag, uint64_t number, size_t size)
{
    etf_write(out, tag, number, size, text_of(""));
}

static inline void etf_version(struct buf *out)
{
    etf_head(out, ETF_VERSION, 0, 0);
}

/* `name` is UTF-8 of at most MAX_ATOM_BYTES. */
static inline void etf_atom_text(struct buf *out, struct text name)
{
    etf_write(out, ERL_SMALL_ATOM_UTF8_EXT, name.size, 1, name);
}

static inline void etf_atom(struct buf *out, const char *name)
{
    etf_atom_text(out, text_of(name));
}

static inline void etf_binary(struct buf *out, struct text bytes)
{
    etf_write(out, ERL_BINARY_EXT, bytes.size, 4, bytes);
}

/* nil when the data is NULL. */
static inline void etf_binary_or_nil(struct buf *out, struct text bytes)
{
    if (bytes.data != NULL) {
        etf_binary(out, bytes);
    } else {
        etf_atom(out, "nil");
    }
}

static inline void etf_float(struct buf *out, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    etf_head(out, NEW_FLOAT_EXT, bits, 8);
}

/* The elements follow. */
static inline void etf_tuple(struct buf *out, size_t count)
{
    if (count <= UINT8_MAX) {
        etf_head(out, ERL_SMALL_TUPLE_EXT, count, 1);
    } else {
        etf_head(out, ERL_LARGE_TUPLE_EXT, count, 4);
    }
}

/* Keys and values follow in turn. */
static inline void etf_map(struct buf *out, size_t count)
{
    etf_head(out, ERL_MAP_EXT, count, 4);
}

/* The elements follow, and then etf_list_end. */
static inline void etf_list(struct buf *out, size_t count)
{
    if (count > 0) {
        etf_head(out, ERL_LIST_EXT, count, 4);
    }
}

static inline void etf_list_end(struct buf *out)
{
    etf_head(out, ERL_NIL_EXT, 0, 0);
}

void etf_wide_integer(struct buf *out, int64_t value);

static inline void etf_integer(struct buf *out, int64_t value)
{
    if (value >= 0 && value <= UINT8_MAX) {
        etf_head(out, ERL_SMALL_INTEGER_EXT, (uint64_t)value, 1);
    } else {
        etf_wide_integer(out, value);
    }
}

static inline void etf_integer_or_nil(struct buf *out, bool is_present, int64_t value)
{
    if (is_present) {
        etf_integer(out, value);
    } else {
        etf_atom(out, "nil");
    }
}

/* An integer from its decimal digits, at most MAX_NUMBER_BYTES of them, with an optional minus. */
void etf_big_integer(struct buf *out, struct text decimal);

/* A four-byte length, to be filled in by etf_length_end once what it covers is written. */
size_t etf_length_begin(struct buf *out);
void etf_length_end(struct buf *out, size_t start);

/* A binary whose bytes follow, and then etf_length_end. */
static inline size_t etf_binary_begin(struct buf *out)
{
    etf_head(out, ERL_BINARY_EXT, 0, 0);
    return etf_length_begin(out);
}
