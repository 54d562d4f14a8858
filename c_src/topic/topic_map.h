/* Something kept for each topic that has been met. Start from `{0}`. */
#pragma once

#include "base/error.h"
#include "base/table.h"

/* The start of the owner's own struct. */
struct roster_entry {
    struct table_key key;
    struct roster_entry *next;
    const char *topic;
};

struct roster {
    struct table table;
    struct roster_entry *newest;
};

/* The topic's entry, which at first is `size` bytes of zeros. Returns NULL with an error. */
void *roster_find(struct roster *roster, const char *topic, size_t size, struct error *error);

void roster_free(struct roster *roster);
