#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    max_align_t items[];
};

void *arena_array(struct arena *arena, size_t count, size_t item_size)
{
    if (count > SIZE_MAX / 2 / item_size) {
        return NULL;
    }
    struct arena_block *block = calloc(1, sizeof *block + count * item_size);
    if (block == NULL) {
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->items;
}

char *arena_string(struct arena *arena, struct text text)
{
    char *string = arena_array(arena, text.size + 1, 1);
    if (string != NULL) {
        memcpy(string, text.data, text.size);
    }
    return string;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *string = size < 0 ? NULL : arena_array(arena, (size_t)size + 1, 1);
    if (string != NULL) {
        va_start(arguments, format);
        (void)vsnprintf(string, (size_t)size + 1, format, arguments);
        va_end(arguments);
    }
    return string;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
