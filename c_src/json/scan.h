/* The JSON scanner (RFC 8259): one pass, no recursion, and no allocation for each value. */
#pragma once

#include "base/error.h"
#include "json/tape.h"

/* Replaces the tape's document with `input`, whose root is then `tape->tokens[0]`. The first
 * `header_size` bytes count as white space. On failure `error` is the first fault by position.
 * Reads nothing outside `input`, and keeps no pointer into it. */
bool scan_json_after(struct tape *tape, struct text input, size_t header_size, struct error *error);

static inline bool scan_json(struct tape *tape, struct text input, struct error *error)
{
    return scan_json_after(tape, input, 0, error);
}

/* The same, but a string may hold bytes that are not UTF-8, which its text then has unchanged. */
bool scan_json_bytes(struct tape *tape, struct text input, struct error *error);
