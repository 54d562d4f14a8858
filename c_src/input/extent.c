#include "input/extent.h"

#include "json/vector.h"

static size_t measure_string(struct extent *extent, struct text bytes, size_t at)
{
    if (extent->escaped) {
        extent->escaped = false;
        return at + 1;
    }
    at += plain_run(bytes.data + at);
    if (at == bytes.size) {
        return at;
    }
    char stop = bytes.data[at];
    extent->escaped = stop == '\\';
    extent->in_string = stop != '"';
    /* No string spans lines, so a lost quote does not swallow the messages after it. */
    extent->complete = stop == '\n' || (stop == '"' && extent->depth == 0);
    return at + 1;
}

static bool ends_bare_word(char c)
{
    return is_space(c) || c == ',' || c == '"' || c == '[' || c == ']' || c == '{' || c == '}';
}

static inline void follow_byte(struct extent *extent, char c)
{
    extent->started = true;
    extent->in_string = c == '"';
    if ((c == '{' || c == '[') && extent->depth++ == 0) {
        extent->closer = c == '{' ? '}' : ']';
    } else if ((c == '}' || c == ']') && extent->depth > 0 && --extent->depth == 0) {
        extent->complete = true;
        extent->mismatched = c != extent->closer;
    }
}

size_t extent_measure(struct extent *extent, struct text bytes)
{
    struct extent state = *extent;
    size_t at = 0;
    while (at < bytes.size && !state.complete) {
        if (state.in_string) {
            at = measure_string(&state, bytes, at);
        } else if (state.depth == 0 && state.started && ends_bare_word(bytes.data[at])) {
            state.complete = true;
        } else {
            follow_byte(&state, bytes.data[at++]);
        }
    }
    *extent = state;
    return at;
}
