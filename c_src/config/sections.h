/* The syntax of config.ini: sections of keys and values, with their lines. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define BAD_HEADER "expected a section header such as [pipelines.NAME], alone on its line"

struct entry {
    struct entry *next;
    size_t line;
    const char *key;
    const char *value; /* without its quotes and comment */
    /* Why the line could not be read, or NULL. It counts only in a section that is ours, since
     * the program that shares the file may have a wider syntax. */
    const char *fault;
};

struct section {
    struct section *next;
    size_t line;
    const char *name;
    struct entry *entries;
};

/* The first section is nameless, and holds what comes before any header. The result lives in
 * `arena`. */
struct section *sections_parse(struct arena *arena, const char *file, struct text contents,
                               struct error *error);
