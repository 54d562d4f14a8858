#include "match/xpath.h"

/* Each path above a subscription's own is indexed too. */
enum {
    MAX_SEGMENTS = 32
};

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

static const char *check_name(struct text segment)
{
    const char *predicate = memchr(segment.data, '[', segment.size);
    struct text name = {segment.data,
                        predicate != NULL ? (size_t)(predicate - segment.data) : segment.size - 1};
    if (name.size == 0 || memchr(name.data, '*', name.size) != NULL) {
        return "a wildcard";
    }
    bool is_name = !text_is(name, ".") && !text_is(name, "..") &&
                   memchr(name.data, '|', name.size) == NULL && text_trim(name).size == name.size;
    return is_name ? NULL : "an expression, or white space";
}

const char *xpath_check(struct text plain)
{
    const char *fault = NULL;
    for (size_t count = 0; fault == NULL && plain.size > 0; count++) {
        size_t size = xpath_segment_size(plain);
        if (size == 0) {
            return "a quote or a bracket that is never closed";
        }
        fault = count < MAX_SEGMENTS ? check_name((struct text){plain.data, size})
                                     : "more than 32 segments";
        plain = text_after(plain, size);
    }
    return fault;
}
