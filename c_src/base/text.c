#include "base/text.h"

#include "base/bounds.h"

#include <stdio.h>

struct text text_trim(struct text text)
{
    while (text.size > 0 && is_space(text.data[0])) {
        text = text_after(text, 1);
    }
    while (text.size > 0 && is_space(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

int text_order(const void *left, const void *right)
{
    const struct text *a = left;
    const struct text *b = right;
    if (a->size != b->size) {
        return a->size < b->size ? -1 : 1;
    }
    return memcmp(a->data, b->data, a->size);
}

size_t text_index(struct text text, const char *const *words, size_t count)
{
    size_t index = 0;
    while (index < count && !text_is(text, words[index])) {
        index++;
    }
    return index;
}

/* The narrow ranges shut out overlong forms, surrogates and code points past U+10FFFF. */
static bool second_byte_fits(unsigned char lead, unsigned char second)
{
    switch (lead) {
    case 0xE0:
        return second >= 0xA0;
    case 0xED:
        return second <= 0x9F;
    case 0xF0:
        return second >= 0x90;
    case 0xF4:
        return second <= 0x8F;
    default:
        return true;
    }
}

size_t utf8_character_size(struct text text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (text.size == 0) {
        return 0;
    }
    if (bytes[0] < 0x80) {
        return 1;
    }
    size_t size = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || size > text.size) {
        return 0;
    }
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
    }
    return second_byte_fits(bytes[0], bytes[1]) ? size : 0;
}

uint32_t utf8_take(struct text *rest)
{
    size_t size = utf8_character_size(*rest);
    uint32_t code = (unsigned char)rest->data[0] & (size > 1 ? 0x7FU >> size : 0xFFU);
    for (size_t i = 1; i < size; i++) {
        code = code << 6 | ((unsigned char)rest->data[i] & 0x3F);
    }
    *rest = text_after(*rest, size > 0 ? size : 1);
    return code;
}

size_t utf8_valid_size(struct text text)
{
    size_t valid = 0;
    size_t step = 0;
    while ((step = utf8_character_size(text_after(text, valid))) > 0) {
        valid += step;
    }
    return valid;
}

const char *text_foreign_format(struct text head)
{
    static const char *const starts[][2] = {
        {GZIP_MAGIC, "gzip"},  {"PK\3\4", "zip"}, {"\x28\xB5\x2F\xFD", "zstd"},
        {"\3757zX", "xz"},     {"BZh9", "bzip2"}, {"\xFF\xFE", "UTF-16"},
        {"\xFE\xFF", "UTF-16"}};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (text_starts_with(head, starts[i][0])) {
            return starts[i][1];
        }
    }
    /* Without a byte order mark, ASCII in UTF-16 has a zero in every other byte. */
    const char *b = head.data;
    bool alternates = head.size >= 4 && !b[0] == !b[2] && !b[1] == !b[3] && !b[0] != !b[1];
    return alternates ? "UTF-16" : NULL;
}

enum {
    LONGEST_SHOWN_CHARACTER = sizeof "\\u0000"
};

/* Writes the first character of `text`, NUL-terminated, and returns how many bytes it took. */
static size_t show_character(struct text text, char out[LONGEST_SHOWN_CHARACTER])
{
    size_t size = utf8_character_size(text);
    unsigned char first = (unsigned char)text.data[0];
    if (size == 0) {
        (void)snprintf(out, LONGEST_SHOWN_CHARACTER, "\\x%02X", first);
        return 1;
    }
    unsigned char last = (unsigned char)text.data[size - 1];
    if (first < 0x20 || first == 0x7F || (first == 0xC2 && last <= 0xA0)) {
        (void)snprintf(out, LONGEST_SHOWN_CHARACTER, "\\u%04X", last);
        return size;
    }
    if (first == '"' || first == '\\') {
        *out++ = '\\';
    }
    memcpy(out, text.data, size);
    out[size] = '\0';
    return size;
}

struct shown text_show(struct text text)
{
    struct shown shown = {""};
    size_t used = 0;
    while (text.size > 0) {
        if (used + LONGEST_SHOWN_CHARACTER + sizeof "..." > sizeof shown.string) {
            memcpy(shown.string + used, "...", sizeof "...");
            break;
        }
        text = text_after(text, show_character(text, shown.string + used));
        used += strlen(shown.string + used);
    }
    return shown;
}
