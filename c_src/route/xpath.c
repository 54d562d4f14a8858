#include "route/xpath.h"

void xpath_make_plain(struct buf *plain, struct text path)
{
    path = text_after(path, text_starts_with(path, "/"));
    plain->size = 0;
    buf_append(plain, path);
    buf_append_string(plain, path.size == 0 || text_ends_with(path, "/") ? "" : "/");
}

size_t xpath_segment_size(struct text plain)
{
    char quote = '\0';
    bool in_predicate = false;
    for (size_t i = 0; i < plain.size; i++) {
        char c = plain.data[i];
        if (quote != '\0') {
            quote = (char)(c == quote ? '\0' : quote);
        } else if (in_predicate && (c == '\'' || c == '"')) {
            quote = c;
        } else if (c == '[' || c == ']') {
            in_predicate = c == '[';
        } else if (c == '/' && !in_predicate) {
            return i + 1;
        }
    }
    return 0;
}

const char *xpath_check(struct text plain)
{
    for (size_t size = 0; plain.size > 0; plain = text_after(plain, size)) {
        size = xpath_segment_size(plain);
        if (size == 0) {
            return "a quote or a bracket that is never closed";
        }
        if (size == 1 || text_starts_with(plain, "*/")) {
            return "a wildcard";
        }
    }
    return NULL;
}
