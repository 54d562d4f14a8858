#include "topic/roster.h"

void *roster_find(struct roster *roster, const char *topic, size_t size, struct problem *problem)
{
    struct roster_entry *entry = roster->newest;
    while (entry != NULL && strcmp(entry->topic, topic) != 0) {
        entry = entry->next;
    }
    if (entry != NULL) {
        return entry;
    }
    entry = arena_array(&roster->arena, 1, size);
    topic = arena_string(&roster->arena, text_of(topic));
    if (!allocated(entry, problem) || !allocated(topic, problem)) {
        return NULL;
    }
    *entry = (struct roster_entry){roster->newest, topic};
    return roster->newest = entry;
}
