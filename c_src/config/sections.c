/* inih finds the key of a line, and the rest is what it gets wrong. It cuts long lines and section
 * names, joins an indented line to the one above, and sees comments inside quotes. It reports no
 * empty section, and only the first bad line, which may be another program's. So it is fed each
 * line trimmed and only as far as it has room, while all else is taken from the whole line. */
#include "config/sections.h"

#include <ini.h>

/* Finding repeats takes quadratic time, which this bounds. */
enum {
    MAX_LINES = 20000
};

struct parser {
    struct arena *arena;
    struct text rest;
    struct text line;
    size_t line_number;
    struct section *section;
    struct entry **entry_end;
    struct entry *entry; /* of the current line, until inih has found a key on it */
    bool out_of_memory;
};

static bool starts_comment(char c)
{
    return c == ';' || c == '#';
}

static bool is_blank_or_comment(struct text text)
{
    text = text_trim(text);
    return text.size == 0 || starts_comment(text.data[0]);
}

static const char *keep(struct parser *p, struct text text)
{
    const char *copy = arena_string(p->arena, text);
    p->out_of_memory |= copy == NULL;
    return copy;
}

static void add_section(struct parser *p, struct text name)
{
    struct section *section = arena_array(p->arena, 1, sizeof *section);
    if (section == NULL) {
        p->out_of_memory = true;
        return;
    }
    *section = (struct section){.line = p->line_number, .name = keep(p, name)};
    if (p->section != NULL) {
        p->section->next = section;
    }
    p->section = section;
    p->entry_end = &section->entries;
}

static void add_entry(struct parser *p, const char *fault)
{
    p->entry = arena_array(p->arena, 1, sizeof *p->entry);
    if (p->entry == NULL) {
        p->out_of_memory = true;
        return;
    }
    *p->entry = (struct entry){
        .line = p->line_number, .key = keep(p, p->line), .value = "", .fault = fault};
    *p->entry_end = p->entry;
    p->entry_end = &p->entry->next;
}

static void read_header(struct parser *p)
{
    const char *end = p->line.data + p->line.size;
    const char *bracket = memchr(p->line.data, ']', p->line.size);
    if (bracket == NULL || !is_blank_or_comment(text_between(bracket + 1, end))) {
        add_entry(p, BAD_HEADER);
    } else {
        add_section(p, text_trim(text_between(p->line.data + 1, bracket)));
    }
}

/* A line ends in LF, CRLF or CR. */
static struct text take_line(struct text *rest)
{
    size_t size = 0;
    while (size < rest->size && rest->data[size] != '\n' && rest->data[size] != '\r') {
        size++;
    }
    struct text line = {rest->data, size};
    *rest = text_after(*rest, size);
    *rest = text_after(*rest, text_starts_with(*rest, "\r\n") ? 2 : rest->size > 0);
    return line;
}

/* inih's reader. */
static char *next_line(char *out, int capacity, void *parser)
{
    struct parser *p = parser;
    if (p->rest.size == 0 || p->line_number == MAX_LINES) {
        return NULL;
    }
    p->line = text_trim(take_line(&p->rest));
    p->line_number++;
    p->entry = NULL;
    if (text_starts_with(p->line, "[")) {
        read_header(p);
    } else if (!is_blank_or_comment(p->line)) {
        add_entry(p, "expected \"key = value\", a [section] or a comment");
    }
    size_t size = p->line.size < (size_t)capacity - 2 ? p->line.size : (size_t)capacity - 2;
    memcpy(out, p->line.data, size);
    memcpy(out + size, "\n", sizeof "\n");
    return p->out_of_memory ? NULL : out;
}

/* A comment starts after white space, and not inside double quotes, as in a JAAS string. Returns a
 * fault or NULL. */
static const char *read_bare_value(struct text text, struct text *value)
{
    bool quoted = false;
    bool hides_comment = false;
    for (size_t i = 0; i < text.size; i++) {
        quoted ^= text.data[i] == '"';
        if (i > 0 && starts_comment(text.data[i]) && is_space(text.data[i - 1])) {
            hides_comment = quoted;
            text.size = quoted ? text.size : i;
        }
    }
    *value = text_trim(text);
    return quoted && hides_comment
               ? "a quote is never closed, so the comment is ambiguous; put the value in single quotes"
               : NULL;
}

/* `text` is all that follows the separator. Returns a fault or NULL. */
static const char *read_value(struct text text, struct text *value)
{
    struct text trimmed = text_trim(text);
    if (!text_starts_with(trimmed, "\"") && !text_starts_with(trimmed, "'")) {
        return read_bare_value(text, value);
    }
    const char *quote = memchr(trimmed.data + 1, trimmed.data[0], trimmed.size - 1);
    if (quote == NULL) {
        return "the value's opening quote is never closed";
    }
    *value = text_between(trimmed.data + 1, quote);
    return is_blank_or_comment(text_between(quote + 1, trimmed.data + trimmed.size))
               ? NULL
               : "expected nothing but a comment after the value's closing quote";
}

/* inih's handler. */
static int found_key(void *parser, const char *section, const char *key, const char *cut_value)
{
    (void)section;
    (void)cut_value;
    struct parser *p = parser;
    if (p->entry == NULL || key[0] == '\0' || !text_starts_with(p->line, key)) {
        return 1;
    }
    struct text rest = text_trim(text_after(p->line, strlen(key)));
    /* "host:9092" is the rest of a list that was wrapped, and no key. */
    if (rest.data[0] == ':' && (rest.size == 1 || !is_space(rest.data[1]))) {
        return 1;
    }
    struct text value = text_of("");
    p->entry->fault = read_value(text_after(rest, 1), &value);
    p->entry->key = keep(p, text_of(key));
    p->entry->value = keep(p, value);
    return 1;
}

struct section *sections_parse(struct arena *arena, const char *file, struct text contents,
                               struct error *error)
{
    struct parser p = {.arena = arena, .rest = contents};
    add_section(&p, text_of(""));
    struct section *first = p.section;
    /* A positive result is the first line with no key, and every such entry keeps its fault. */
    if (first == NULL || ini_parse_stream(next_line, &p, found_key, &p) < 0 || p.out_of_memory) {
        error_fail(error, "out of memory");
        return NULL;
    }
    if (p.rest.size > 0) {
        error_at(error, file, MAX_LINES + 1, "a config may have %d lines", MAX_LINES);
        return NULL;
    }
    return first;
}
