#include "json/extent.h"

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

#ifdef HAS_VECTORS
/* Passes a whole window inside the value, with no branch for its strings. False, with nothing
 * changed, if it has an escape or a lost quote, or if the value may end there. */
static inline bool skim_window(struct extent *extent, const char *at)
{
    uint32_t in_string = window_marks(at, '"', '"') ^ extent->in_string;
    for (unsigned shift = 1; shift < STOPS_WINDOW; shift *= 2) {
        in_string ^= in_string << shift;
    }
    size_t depth = extent->depth;
    for (uint32_t closers = window_marks(at, '}', ']') & ~in_string; closers != 0 && depth > 0;
         closers &= closers - 1) {
        depth--;
    }
    if (depth == 0 || extent->escaped || (window_marks(at, '\\', '\n') & in_string) != 0) {
        return false;
    }
    for (uint32_t openers = window_marks(at, '{', '[') & ~in_string; openers != 0;
         openers &= openers - 1) {
        depth++;
    }
    extent->depth = depth;
    extent->in_string = in_string >> (STOPS_WINDOW - 1);
    return true;
}
#else
#define skim_window(extent, at) false
#endif

size_t extent_measure(struct extent *extent, struct text bytes)
{
    struct extent state = *extent;
    size_t at = 0;
    size_t skim_from = 1; /* the first byte opens the value */
    while (at < bytes.size && !state.complete) {
        if (at >= skim_from && at + STOPS_WINDOW <= bytes.size) {
            bool is_skimmed = skim_window(&state, bytes.data + at);
            skim_from = at + STOPS_WINDOW;
            at = is_skimmed ? skim_from : at;
        } else if (state.in_string) {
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
