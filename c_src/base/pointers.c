#include "base/pointers.h"

#include "base/buf.h"

#include <stdlib.h>

void pointers_add(struct pointers *pointers, void *item)
{
    if (pointers->count == pointers->capacity) {
        void **grown =
            array_grow(pointers->items, &pointers->capacity, pointers->count + 1, sizeof *grown);
        if (grown == NULL) {
            pointers->failed = true;
            return;
        }
        pointers->items = grown;
    }
    pointers->items[pointers->count++] = item;
}

int address_order(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t) * (void *const *)left;
    uintptr_t b = (uintptr_t) * (void *const *)right;
    return (a > b) - (a < b);
}

void pointers_sort(struct pointers *pointers, int (*order)(const void *, const void *))
{
    void **items = pointers->items;
    if (pointers->count < 2) {
        return;
    }
    qsort(items, pointers->count, sizeof *items, order);
    size_t kept = 1;
    for (size_t i = 1; i < pointers->count; i++) {
        if (order(&items[kept - 1], &items[i]) != 0) {
            items[kept++] = items[i];
        }
    }
    pointers->count = kept;
}

bool pointers_have(void *const *items, size_t count, const void *item)
{
    return count > 0 && bsearch(&item, items, count, sizeof *items, address_order) != NULL;
}

void pointers_free(struct pointers *pointers)
{
    free(pointers->items);
    *pointers = (struct pointers){0};
}
