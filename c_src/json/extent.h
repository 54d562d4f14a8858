/* Finds where a JSON value ends in a stream, by its brackets and quotes alone. It can stop and
 * resume anywhere and keeps no bytes, so it can also pass over a value too large to hold. Whether
 * the value is valid is for the scanner to say. */
#pragma once

#include "base/text.h"

/* Start from `{0}` at the value's first byte. */
struct extent {
    size_t depth;
    bool started;
    char closer; /* of the outermost bracket */
    bool in_string;
    bool escaped;
    bool complete;
    bool mismatched;
};

/* Returns how many of the next bytes belong to the value. Zeros must follow `bytes`, as they do a
 * window's text. */
size_t extent_measure(struct extent *extent, struct text bytes);

/* Whether the brackets and quotes so far pair up. If not, the extent may hold other values. */
static inline bool extent_is_closed(const struct extent *extent)
{
    return extent->depth == 0 && !extent->in_string && !extent->mismatched;
}
