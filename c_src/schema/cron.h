/* Cron expressions. docs/schemas.md has the grammar. */
#pragma once

#include "base/buf.h"

/* Returns NULL, or what is wrong with the expression, worded to follow "found". */
const char *cron_check(struct text expression);

/* Appends a regular expression for the same grammar, which lets a range run backwards. */
void cron_write_pattern(struct buf *out);
