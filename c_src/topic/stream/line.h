/* The splitter's `lines` layout. A line is one message, unless it is joined: it then starts with an
 * object that has another after it, as when files without a last newline were concatenated. */
#pragma once

#include "topic/stream/splitter.h"

enum split_result line_next(struct splitter *splitter, struct piece *piece);

/* Passes over a refused object that has another after it, or else over the rest of its line. False
 * if that was the rest of a file of joined objects. */
bool line_pass_over(struct splitter *splitter);
