/* Writes JSON on one line, with no white space. */
#pragma once

#include "base/buf.h"
#include "json/tape.h"

/* A value from the tape. Strings and numbers keep their spelling, and keys their source order
 * unless the checker chose them. */
void write_json_value(struct buf *out, const struct tape *tape, const struct token *value);

/* Quotes and escapes `text`, which must be UTF-8. */
void write_json_string(struct buf *out, struct text text);
