/* The JSON scanner (RFC 8259): one pass, no recursion, and no allocation for each value. */
#pragma once

#include "base/error.h"
#include "json/tape.h"

/* Replaces the tape's document with `input`, whose root is then `tape->tokens[0]`. On failure
 * `error` is the first fault by position. Reads nothing outside `input`, and keeps no pointer
 * into it. */
bool scan_json(struct tape *tape, struct text input, struct error *error);
