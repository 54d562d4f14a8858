/* Paths into a YANG tree, such as /a/b[@id='x/y']/c.
 *
 * In its plain form a path has no slash before it and one after each segment, so the root is empty.
 * A path then lies at or below a valid one just when it starts with it. */
#pragma once

#include "base/buf.h"

/* Replaces what `plain` holds. */
void xpath_make_plain(struct buf *plain, struct text path);

/* The size of the first segment of a plain path, with its slash. It is 0 when a quote or a bracket
 * is never closed. */
size_t xpath_segment_size(struct text plain);

/* Returns NULL, or what is wrong with a plain path, worded to follow "found". */
const char *xpath_check(struct text plain);
