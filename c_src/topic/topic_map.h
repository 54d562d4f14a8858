/* Something kept for each topic that has been met. Start from `{0}`. */
#pragma once

#include "base/error.h"
#include "base/table.h"

/* The start of the owner's own struct. */
struct topic_map_entry {
    struct table_key key;
    struct topic_map_entry *next;
    const char *topic;
};

struct topic_map {
    struct table table;
    struct topic_map_entry *newest;
};

/* The topic's entry, which at first is `size` bytes of zeros. Returns NULL with an error. */
void *topic_map_find(struct topic_map *topic_map, const char *topic, size_t size,
                     struct error *error);

void topic_map_free(struct topic_map *topic_map);
