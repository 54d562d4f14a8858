/* The characters that a string may have, written as in `a-z0-9_`. */
#pragma once

#include "base/arena.h"

struct code_range {
    uint32_t first;
    uint32_t last;
};

struct charset {
    bool has_byte[256]; /* true only for ASCII */
    const struct code_range *ranges;
    size_t range_count;
};

/* `ranges` has room for one for each byte of `source`, which is UTF-8. Returns NULL, or what is
 * wrong. */
const char *charset_parse(struct charset *set, struct code_range *ranges, struct text source);

bool charset_covers(const struct charset *set, struct text utf8);
