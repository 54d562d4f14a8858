/* A growing array of pointers. Start from `{0}`. As with a buf, running out of memory sets
 * `failed`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pointers {
    void **items;
    size_t count;
    size_t capacity;
    bool failed;
};

void pointers_add(struct pointers *pointers, void *item);

/* Compares two `void *` by address. */
int address_order(const void *left, const void *right);

/* Sorts them, and keeps one of each that `order` finds equal. */
void pointers_sort(struct pointers *pointers, int (*order)(const void *, const void *));

/* For pointers in address order. */
bool pointers_have(void *const *items, size_t count, const void *item);

void pointers_free(struct pointers *pointers);
