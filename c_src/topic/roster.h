/* What a writer keeps for each topic that it has met. Start from `{0}`. */
#pragma once

#include "base/arena.h"
#include "base/problem.h"

/* The start of the writer's own struct. */
struct roster_entry {
    struct roster_entry *next;
    const char *topic;
};

struct roster {
    struct arena arena;
    struct roster_entry *newest;
};

/* The topic's entry, which at first is `size` bytes of zeros. Returns NULL with a problem. */
void *roster_find(struct roster *roster, const char *topic, size_t size, struct problem *problem);
