/* Where a value is in a message, for an error. */
#pragma once

#include "base/error.h"

/* Innermost step first, and NULL for the message itself. It lives on the stack, and is spelled out
 * only when something is wrong. */
struct path {
    const struct path *parent;
    const struct text *key; /* NULL for an array's item */
    size_t index;
};

struct spelled_path {
    char string[512];
};

/* With dots between the steps, safe to show, and cut when long. */
struct spelled_path path_spell(const struct path *path);

/* Sets an error with this path. Returns false. */
bool path_reject(const struct path *path, struct error *error, enum error_code code, size_t offset,
                 const char *expected, const char *found) __attribute__((cold));
