/* The JSON lines that we write: results and dead letters. Each ends in a newline. */
#pragma once

#include "base/buf.h"
#include "pipeline/record.h"
#include "schema/normalize.h"

/* `origin` may be NULL. */
void write_result_line(struct buf *out, const struct tape *tape, const struct message *message,
                       const struct origin *origin);

/* An envelope with the error. When the payload is NULL, as for a record too large to hold, the
 * letter has only the origin. */
void write_dead_letter(struct buf *out, const struct record *record, const struct error *error);
