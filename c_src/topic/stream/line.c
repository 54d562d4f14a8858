#include "topic/stream/line.h"

#include "topic/stream/gap.h"

/* The size of the line at the location, without its line feed, or some size past `most`. */
static size_t measure_line(struct window *window, size_t most)
{
    size_t searched = 0;
    do {
        struct text text = window_text(window);
        const char *end = memchr(text.data + searched, '\n', text.size - searched);
        if (end != NULL) {
            return (size_t)(end - text.data);
        }
        searched = text.size;
    } while (searched <= most && window_extend(window));
    return window_text(window).size;
}

/* Measures the value at `size` bytes into the window, as far as the end of its line or past `most`.
 * One that the line cuts short is complete, and not closed. */
static size_t measure_in_line(struct window *window, struct extent *extent, size_t size,
                              size_t most)
{
    do {
        struct text rest = text_after(window_text(window), size);
        size_t measured = extent_measure(extent, rest);
        const char *end = memchr(rest.data, '\n', measured);
        if (end != NULL) {
            extent->complete = extent->mismatched = true;
            return size + (size_t)(end - rest.data);
        }
        size += measured;
    } while (!extent->complete && size <= most && window_extend(window));
    return window->failure == 0 ? size : 0;
}

/* Where the object at `ahead` ends, or 0 if no object closes there within its line and the limit.
 */
static size_t measure_object(struct splitter *splitter, size_t ahead)
{
    struct extent extent = {0};
    if (peek(&splitter->window, ahead) != '{') {
        return 0;
    }
    size_t end = measure_in_line(&splitter->window, &extent, ahead, splitter->limit);
    return end <= splitter->limit && extent_is_closed(&extent) ? end : 0;
}

static bool is_object_next(struct splitter *splitter, size_t ahead)
{
    struct window *window = &splitter->window;
    ahead = peek_past_indent(window, ahead, splitter->limit);
    bool has_bom = peek(window, ahead) == (unsigned char)UTF8_BOM[0];
    return peek(window, ahead + (has_bom ? strlen(UTF8_BOM) : 0)) == '{';
}

/* Whether the line at the location starts with an object that has another after it. */
static bool is_joined_line(struct splitter *splitter)
{
    size_t end = measure_object(splitter, peek_past_indent(&splitter->window, 0, splitter->limit));
    return end > 0 && is_object_next(splitter, end);
}

/* False once the rest of a joined line is blank, or does not start with a whole object. */
static bool take_object(struct splitter *splitter, struct piece *piece)
{
    struct window *window = &splitter->window;
    while (is_indent(peek(window, 0)) || skip_filler(window)) {
        window_skip(window, is_indent(peek(window, 0)));
    }
    size_t size = measure_object(splitter, 0);
    *piece = (struct piece){.bytes = {window_text(window).data, size}, .start = window->location};
    window_skip(window, size);
    return size > 0;
}

static enum split_result take_line(struct splitter *splitter, struct piece *piece)
{
    struct window *window = &splitter->window;
    size_t size = measure_line(window, splitter->limit + strlen("\r"));
    *piece = (struct piece){.bytes = {window_text(window).data, size}, .start = window->location};
    piece->bytes.size -= text_ends_with(piece->bytes, "\r");
    if (piece->bytes.size <= splitter->limit) {
        splitter->is_in_joined_line = false;
        window_skip_line(window, size + (size < window_text(window).size));
        return SPLIT_PIECE;
    }
    if (!is_joined_line(splitter)) {
        return splitter_refuse(splitter, piece);
    }
    splitter->is_in_joined_line = take_object(splitter, piece);
    return SPLIT_PIECE;
}

enum split_result line_next(struct splitter *splitter, struct piece *piece)
{
    struct window *window = &splitter->window;
    if (splitter->is_in_joined_line) {
        if (take_object(splitter, piece)) {
            return SPLIT_PIECE;
        }
        splitter->is_in_joined_line = peek(window, 0) != '\n';
    }
    if (!text_starts_with(window_text(window), "{") &&
        peek(window, skip_blank_lines(window, splitter->limit)) == END_OF_STREAM) {
        return SPLIT_END;
    }
    bool is_deferred = splitter->defers_joined_lines && splitter->is_past_first_line;
    splitter->is_past_first_line = true;
    if (is_deferred || !is_joined_line(splitter)) {
        return take_line(splitter, piece);
    }
    splitter->is_in_joined_line = take_object(splitter, piece);
    return SPLIT_PIECE;
}

static void pass_over_line(struct window *window)
{
    for (bool has_ended = false; !has_ended && window_holds(window, 1);) {
        size_t size = measure_line(window, 0);
        has_ended = size < window_text(window).size;
        window_skip(window, size + has_ended);
    }
}

bool line_pass_over(struct splitter *splitter)
{
    struct window *window = &splitter->window;
    struct extent extent = {.complete = peek(window, 0) != '{'};
    while (!extent.complete && window_holds(window, 1)) {
        window_skip(window, measure_in_line(window, &extent, 0, 0));
    }
    bool is_closed = extent.started && extent_is_closed(&extent);
    bool loses_objects = splitter->is_in_joined_line && !is_closed;
    splitter->is_in_joined_line = is_closed && is_object_next(splitter, 0);
    if (!splitter->is_in_joined_line) {
        pass_over_line(window);
    }
    return !loses_objects || window_holds(window, 1);
}
