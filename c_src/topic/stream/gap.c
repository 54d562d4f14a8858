#include "topic/stream/gap.h"

#include "schema/wrapping.h"

size_t hole_size(struct text text)
{
    size_t zeros = 0;
    while (zeros < text.size && text.data[zeros] == '\0') {
        zeros++;
    }
    if (zeros == 0 || zeros >= REGISTRY_HEADER_SIZE || zeros == text.size) {
        return zeros;
    }
    char next = text.data[zeros];
    bool may_start_line = next == '{' || next == '[' || is_space(next);
    bool may_end_id = zeros + 1 == REGISTRY_HEADER_SIZE && next != '\n' &&
                      text_starts_with(text_after(text, REGISTRY_HEADER_SIZE), "{");
    return may_start_line && !may_end_id ? zeros : 0;
}

static bool is_at_hole(struct window *window)
{
    if (peek(window, 0) != '\0') {
        return false;
    }
    (void)window_holds(window, REGISTRY_HEADER_SIZE + 1); /* or all that there will be */
    return hole_size(window_text(window)) > 0;
}

bool skip_filler(struct window *window)
{
    if (!is_at_hole(window)) {
        return window_skip_bom(window);
    }
    window_skip_zeros(window);
    return true;
}

int skip_gap(struct window *window)
{
    for (;;) {
        int c = peek(window, 0);
        if (is_indent(c) || c == '\n') {
            window_skip(window, 1);
        } else if ((c > '\0' && c < 0x80) || !skip_filler(window)) {
            return c;
        }
    }
}

size_t peek_past_indent(struct window *window, size_t ahead, size_t most)
{
    while (ahead <= most && is_indent(peek(window, ahead))) {
        ahead++;
    }
    return ahead;
}

size_t skip_blank_lines(struct window *window, size_t most)
{
    for (;;) {
        if (skip_filler(window)) {
            continue;
        }
        size_t indent = peek_past_indent(window, 0, most);
        if (peek(window, indent) != '\n') {
            return indent;
        }
        window_skip_line(window, indent + 1);
    }
}
