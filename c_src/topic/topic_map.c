#include "topic/topic_map.h"

void *topic_map_find(struct topic_map *topic_map, const char *topic, size_t size,
                     struct error *error)
{
    struct topic_map_entry *entry =
        table_obtain(&topic_map->table, (struct table_key){.text = text_of(topic)}, size);
    if (allocated(entry, error) && entry->topic == NULL) {
        entry->topic = entry->key.text.data;
        entry->next = topic_map->newest;
        topic_map->newest = entry;
    }
    return entry;
}

void topic_map_free(struct topic_map *topic_map)
{
    table_free(&topic_map->table);
    topic_map->newest = NULL;
}
