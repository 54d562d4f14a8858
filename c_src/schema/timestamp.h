/* The forms of a time that producers send, as epoch milliseconds. */
#pragma once

#include "json/tape.h"

/* Reads a number or a string. Returns NULL, or what is wrong with it, worded to follow "found". */
const char *timestamp_read(const struct tape *tape, const struct token *token, int64_t *epoch_ms);
