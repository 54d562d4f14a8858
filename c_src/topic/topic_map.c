#include "topic/topic_map.h"

void *roster_find(struct roster *roster, const char *topic, size_t size, struct error *error)
{
    struct roster_entry *entry =
        table_obtain(&roster->table, (struct table_key){.text = text_of(topic)}, size);
    if (allocated(entry, error) && entry->topic == NULL) {
        entry->topic = entry->key.text.data;
        entry->next = roster->newest;
        roster->newest = entry;
    }
    return entry;
}

void roster_free(struct roster *roster)
{
    table_free(&roster->table);
    roster->newest = NULL;
}
