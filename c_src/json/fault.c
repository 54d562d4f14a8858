#include "json/fault.h"

static bool is_word_byte(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* A whole word, such as NaN or True, says more than its first letter. */
static struct text word_or_character(struct text rest)
{
    size_t size = 0;
    while (size < rest.size && size < 32 && is_word_byte(rest.data[size])) {
        size++;
    }
    size = size > 0 ? size : utf8_character_size(rest);
    return (struct text){rest.data, size > 0 ? size : 1};
}

const char *fault_syntax(const struct tape *tape, const char *at, const char *expected,
                         struct error *error)
{
    size_t offset = (size_t)(at - tape->source);
    struct text rest = {at, tape->source_size - offset};
    const char *found = NULL;
    if (rest.size == 0) {
        found = offset == 0 ? "an empty message" : "the end of the message";
    } else if (text_starts_with(rest, UTF8_BOM)) {
        found = "a byte order mark";
    } else if (*at == '\n' || *at == '\r') {
        found = "a line break";
    } else if (text_starts_with(rest, "//") || text_starts_with(rest, "/*")) {
        found = "a comment, which JSON does not allow";
    } else if (*at == '"') {
        found = "a double quote";
    }
    if (found != NULL) {
        error_set(error, ERROR_INVALID_JSON, offset, "Expected %s, found %s.", expected, found);
    } else {
        fault_content(tape, word_or_character(rest), expected, error);
    }
    error->breaks_syntax = true;
    return NULL;
}

const char *fault_content(const struct tape *tape, struct text found, const char *expected,
                          struct error *error)
{
    error_set(error, ERROR_INVALID_JSON, (size_t)(found.data - tape->source),
              "Expected %s, found \"%s\".", expected, text_show(found).string);
    return NULL;
}

void fault_encoding(struct text input, size_t offset, struct error *error)
{
    error_set(error, ERROR_INVALID_JSON, offset, "Expected UTF-8 text, found the byte 0x%02X.",
              (unsigned char)input.data[offset]);
}
