/* Allocations that are freed together, for what is loaded once: schemas and configs.
 * Start from `{0}`. Every function returns NULL when memory runs out. */
#pragma once

#include "base/text.h"

struct arena {
    struct arena_block *blocks;
};

/* `count` zeroed items. */
void *arena_array(struct arena *arena, size_t count, size_t item_size);

/* A NUL-terminated copy. */
char *arena_string(struct arena *arena, struct text text);

char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void arena_free(struct arena *arena);
