/* Finds where a JSON value ends in a stream, by its brackets and quotes alone. It can stop and
 * resume anywhere and keeps no bytes, so it can also pass over a value too large to hold. Whether
 * the value is valid is for the scanner to say. */
#pragma once

#include "base/text.h"

/* Start from `{0}` at the value's first byte. */
struct extent {
    size_t depth;
    bool started;
    bool in_string;
    bool escaped;
    bool complete;
};

/* Returns how many of the next bytes belong to the value. Zeros must follow `bytes`, as they do a
 * window's text. */
size_t extent_measure(struct extent *extent, struct text bytes);
