/* The scanner's inner loops, once with SSE2 and once in plain C. SSE2 is part of every x86-64
 * processor, so the choice is made when compiling; LOADNORM_PORTABLE forces the plain one.
 *
 * Both work on a tape's source, and rely on the zeros around it. */
#pragma once

#include "base/text.h"

#if defined(__SSE2__) && !defined(LOADNORM_PORTABLE)

#include <emmintrin.h>

#define SCANNER_PATH "sse2"

typedef unsigned char block __attribute__((vector_size(16)));

static inline block block_load(const char *at)
{
    block bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* The top bit of each byte, the first byte's lowest. */
static inline unsigned block_mask(block bytes)
{
    return (unsigned)_mm_movemask_epi8((__m128i)bytes);
}

static inline unsigned block_string_stops(block bytes)
{
    return block_mask((block)((bytes == '"') | (bytes == '\\') | (bytes < 0x20)));
}

/* How many bytes come before the first quote, backslash or control character. */
static inline size_t plain_run(const char *at)
{
    for (size_t size = 0;; size += sizeof(block)) {
        unsigned stops = block_string_stops(block_load(at + size));
        if (stops != 0) {
            return size + (size_t)__builtin_ctz(stops);
        }
    }
}

/* The same, copying the run. May write up to 16 bytes past it. */
static inline size_t copy_plain_run(char *out, const char *at)
{
    for (size_t size = 0;; size += sizeof(block)) {
        block bytes = block_load(at + size);
        memcpy(out + size, &bytes, sizeof bytes);
        unsigned stops = block_string_stops(bytes);
        if (stops != 0) {
            return size + (size_t)__builtin_ctz(stops);
        }
    }
}

/* Marks each byte that cannot follow the three before it in UTF-8. */
static inline block block_utf8_faults(const char *at)
{
    block bytes = block_load(at);
    block before = block_load(at - 1);
    block continues = (block)((bytes & 0xC0) == 0x80);
    block must_continue =
        (block)((before >= 0xC0) | (block_load(at - 2) >= 0xE0) | (block_load(at - 3) >= 0xF0));
    block never_valid = (block)(((bytes & 0xFE) == 0xC0) | (bytes >= 0xF5));
    block out_of_range =
        (block)(((before == 0xE0) & (bytes <= 0x9F)) | ((before == 0xED) & (bytes >= 0xA0)) |
                ((before == 0xF0) & (bytes <= 0x8F)) | ((before == 0xF4) & (bytes >= 0x90)));
    return (continues ^ must_continue) | never_valid | out_of_range;
}

static inline bool source_is_utf8(struct text source)
{
    block all = {0};
    for (size_t i = 0; i < source.size; i += sizeof(block)) {
        all |= block_load(source.data + i);
    }
    if (block_mask(all) == 0) {
        return true;
    }
    /* Going one byte into the zeros catches a character that the end cuts short. */
    block faults = {0};
    for (size_t i = 0; i <= source.size; i += sizeof(block)) {
        faults |= block_utf8_faults(source.data + i);
    }
    return block_mask(faults) == 0;
}

#else

#define SCANNER_PATH "portable"

static inline size_t plain_run(const char *at)
{
    size_t size = 0;
    while (at[size] != '"' && at[size] != '\\' && (unsigned char)at[size] >= 0x20) {
        size++;
    }
    return size;
}

static inline size_t copy_plain_run(char *out, const char *at)
{
    size_t size = plain_run(at);
    memcpy(out, at, size);
    return size;
}

static inline bool source_is_utf8(struct text source)
{
    return text_is_utf8(source);
}

#endif
