#include "input/split.h"

#include "json/scan.h"

#include <errno.h>
#include <inttypes.h>

const char *const layout_words[] = {
    [LAYOUT_LINES] = "lines", [LAYOUT_VALUES] = "values", [LAYOUT_ARRAY] = "array"};

enum {
    END_OF_STREAM = -1
};

/* The byte `ahead` of the location. */
static int peek(struct window *window, size_t ahead)
{
    return window_holds(window, ahead + 1) ? (unsigned char)window_text(window).data[ahead]
                                           : END_OF_STREAM;
}

static bool is_indent(int c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

/* Skips to the next byte that means something, and returns it. Files that were joined have byte
 * order marks between their messages. */
static int skip_gap(struct window *window)
{
    for (;;) {
        int c = peek(window, 0);
        if (is_indent(c) || c == '\n') {
            window_skip(window, 1);
        } else if (!window_skip_bom(window)) {
            return c;
        }
    }
}

/* The first offset from `ahead` on that is not indentation, looking no further than the limit. */
static size_t peek_past_indent(struct splitter *splitter, size_t ahead)
{
    while (ahead <= splitter->limit && is_indent(peek(&splitter->window, ahead))) {
        ahead++;
    }
    return ahead;
}

/* Stops at the start of a line with something on it, and returns that line's indentation. */
static size_t skip_blank_lines(struct splitter *splitter)
{
    struct window *window = &splitter->window;
    for (;;) {
        window_skip_bom(window);
        size_t indent = peek_past_indent(splitter, 0);
        if (peek(window, indent) != '\n') {
            return indent;
        }
        window_skip_line(window, indent + 1);
    }
}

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

static enum split_result refuse(struct splitter *splitter, struct piece *piece)
{
    splitter->is_in_refused = true;
    splitter->refused_at = piece->start;
    piece->bytes = (struct text){0};
    return SPLIT_PIECE;
}

static enum split_result next_line(struct splitter *splitter, struct piece *piece)
{
    struct window *window = &splitter->window;
    if (!text_starts_with(window_text(window), "{") &&
        peek(window, skip_blank_lines(splitter)) == END_OF_STREAM) {
        return SPLIT_END;
    }
    size_t size = measure_line(window, splitter->limit + strlen("\r"));
    *piece = (struct piece){.bytes = {window_text(window).data, size}, .start = window->location};
    piece->bytes.size -= text_ends_with(piece->bytes, "\r");
    if (piece->bytes.size > splitter->limit) {
        return refuse(splitter, piece);
    }
    window_skip_line(window, size + (size < window_text(window).size));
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

/* Measures on from `size` bytes into the window, until the value or the stream ends or `most` is
 * passed. */
static size_t measure_value(struct window *window, struct extent *extent, size_t size, size_t most)
{
    do {
        size += extent_measure(extent, text_after(window_text(window), size));
    } while (!extent->complete && size <= most && window_extend(window));
    return window->failure == 0 ? size : 0;
}

static bool scan_aside(struct text json, struct error *error)
{
    struct tape tape = {0};
    bool valid = scan_json(&tape, json, error);
    tape_free(&tape);
    return valid;
}

/* Whether the first part of a value has a syntax error other than that of being cut short. */
static bool starts_broken(struct text start)
{
    struct error error;
    return !scan_aside(start, &error) && error.breaks_syntax &&
           error.offset + strlen("false") < start.size;
}

static enum split_result next_value(struct splitter *splitter, struct piece *piece)
{
    struct window *window = &splitter->window;
    if (skip_gap(window) == END_OF_STREAM) {
        return SPLIT_END;
    }
    splitter->extent = (struct extent){0};
    size_t size = measure_value(window, &splitter->extent, 0, splitter->limit);
    /* A lost bracket makes one huge value of many, and the fault to report is the bracket. */
    bool is_broken = size > splitter->limit &&
                     starts_broken((struct text){window_text(window).data, splitter->limit});
    size = is_broken ? splitter->limit : size;
    *piece = (struct piece){.bytes = {window_text(window).data, size}, .start = window->location};
    window_skip(window, size);
    if (size > splitter->limit) {
        return refuse(splitter, piece);
    }
    piece->unclosed = is_broken || !extent_is_closed(&splitter->extent);
    return SPLIT_PIECE;
}

static bool pass_over_refused(struct splitter *splitter, struct problem *problem)
{
    struct window *window = &splitter->window;
    splitter->is_in_refused = false;
    if (splitter->layout == LAYOUT_LINES) {
        pass_over_line(window);
        return true;
    }
    while (!splitter->extent.complete && !window->ended) {
        window_skip(window, measure_value(window, &splitter->extent, 0, 0));
    }
    if (!extent_is_closed(&splitter->extent)) {
        problem_set(problem,
                    "%s: a bracket or quote is lost, so nothing from the message at line %" PRIu64
                    ", column %" PRIu64 " on was read",
                    splitter->name, splitter->refused_at.line, splitter->refused_at.column);
    }
    return extent_is_closed(&splitter->extent);
}

static enum split_result fail_array(const struct splitter *splitter, const char *expected,
                                    struct problem *problem)
{
    struct location at = splitter->window.location;
    bool at_end = window_text(&splitter->window).size == 0;
    problem_set(problem, "%s:%" PRIu64 ":%" PRIu64 ": expected %s; %s", splitter->name, at.line,
                at.column, expected,
                at_end ? "the file is cut short" : "the rest of the file was not read");
    return SPLIT_FAILED;
}

static enum split_result next_element(struct splitter *splitter, struct piece *piece,
                                      struct problem *problem)
{
    struct window *window = &splitter->window;
    int c = skip_gap(window);
    if (!splitter->in_array && c != '[') {
        return c == END_OF_STREAM ? SPLIT_END : fail_array(splitter, "\"[\"", problem);
    }
    if (splitter->in_array && c != ',' && c != ']') {
        return fail_array(splitter, "a comma or \"]\" after a message", problem);
    }
    window_skip(window, 1);
    if (c == '[' && skip_gap(window) == ']') {
        window_skip(window, 1);
        c = ']';
    }
    splitter->in_array = c != ']';
    if (!splitter->in_array) {
        return skip_gap(window) == END_OF_STREAM
                   ? SPLIT_END
                   : fail_array(splitter,
                                splitter->has_layout_option
                                    ? "nothing after the array (for JSON Lines, use --layout lines)"
                                    : "nothing after the array",
                                problem);
    }
    c = skip_gap(window);
    return c == END_OF_STREAM || c == ']' ? fail_array(splitter, "a message", problem)
                                          : next_value(splitter, piece);
}

/* Gives up as soon as the value is broken, or a first line that was cut short would keep a live
 * pipe waiting. The looks grow further apart, so that their cost stays linear. */
static bool first_value_spans_lines(struct splitter *splitter, size_t indent)
{
    struct window *window = &splitter->window;
    struct extent extent = {0};
    struct text value = {window_text(window).data, indent};
    while (window->failure == 0) {
        size_t next_look = value.size + value.size / 8;
        value.size = measure_value(window, &extent, value.size, next_look);
        value.data = window_text(window).data;
        bool is_too_large = value.size > splitter->limit;
        value.size = is_too_large ? splitter->limit : value.size;
        bool spans_lines = memchr(value.data, '\n', value.size) != NULL;
        if (is_too_large) {
            return spans_lines && !starts_broken(value);
        }
        if (extent.complete || window->ended) {
            struct error error;
            return spans_lines && scan_aside(value, &error);
        }
        if (spans_lines && starts_broken(value)) {
            break;
        }
    }
    return false;
}

static enum layout detect_layout(struct splitter *splitter)
{
    struct window *window = &splitter->window;
    size_t indent = skip_blank_lines(splitter);
    int first = peek(window, indent);
    if (first != '{') {
        return first == '[' ? LAYOUT_ARRAY : LAYOUT_LINES;
    }
    if (peek(window, peek_past_indent(splitter, indent + 1)) == '\n') {
        return LAYOUT_VALUES;
    }
    return first_value_spans_lines(splitter, indent) ? LAYOUT_VALUES : LAYOUT_LINES;
}

static bool start(struct splitter *splitter, struct problem *problem)
{
    splitter->started = true;
    window_holds(&splitter->window, 4);
    const char *format = text_foreign_format(window_text(&splitter->window));
    if (format != NULL) {
        problem_set(problem, "%s: not UTF-8 text (it looks like %s); the file was not read",
                    splitter->name, format);
        return false;
    }
    if (splitter->layout == LAYOUT_DETECT) {
        splitter->layout = detect_layout(splitter);
    }
    return true;
}

enum split_result splitter_next(struct splitter *splitter, struct piece *piece,
                                struct problem *problem)
{
    if (!splitter->started && !start(splitter, problem)) {
        return SPLIT_FAILED;
    }
    enum split_result result = SPLIT_FAILED;
    if (splitter->is_in_refused && !pass_over_refused(splitter, problem)) {
        result = SPLIT_FAILED;
    } else if (splitter->layout == LAYOUT_LINES) {
        result = next_line(splitter, piece);
    } else if (splitter->layout == LAYOUT_VALUES) {
        result = next_value(splitter, piece);
    } else {
        result = next_element(splitter, piece, problem);
    }
    /* What looked like the end of the stream was not, so the piece may be only a part. */
    if (splitter->window.failure != 0) {
        errno = splitter->window.failure;
        problem_from_errno(problem, "read", splitter->name);
        return SPLIT_FAILED;
    }
    return result;
}

void splitter_free(struct splitter *splitter)
{
    buf_free(&splitter->window.bytes);
}
