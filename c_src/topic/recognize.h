/* Reads back the lines of lines.h by their fixed starts and ends. Parsing would not do: a result is
 * a level deeper than its message, which may be at the limit already. */
#pragma once

#include "base/buf.h"
#include "base/record.h"

enum line_kind {
    LINE_RESULT,
    LINE_DEAD_LETTER,
    LINE_ADJUSTED,
    LINE_DISCARDED,
};

struct recognized {
    enum line_kind kind;
    struct origin origin;
    bool has_timestamp; /* only a result may */
    int64_t timestamp;
};

/* False for anything but what a run of a pipeline writes. `line` has no newline. */
bool recognize_line(struct text line, struct recognized *found);

/* Appends one of our dead letters with only its origin and its error, and a newline. */
void shorten_dead_letter(struct buf *out, struct text letter);
