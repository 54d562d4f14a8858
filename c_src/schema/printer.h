/* Writes indented JSON, one member or item on a line. `key` is NULL for an array's item and for the
 * root. */
#pragma once

#include "base/buf.h"

/* Start with `out` set. */
struct printer {
    struct buf *out;
    int depth;
    bool has_sibling;
};

/* `bracket` is the one to write. */
void print_open(struct printer *printer, const char *key, char bracket);
void print_close(struct printer *printer, char bracket);

void print_string(struct printer *printer, const char *key, struct text text);

/* A value that is JSON already. */
void print_json(struct printer *printer, const char *key, struct text json);
