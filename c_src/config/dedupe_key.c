#include "config/dedupe_key.h"

#define EXPECTED "* or paths such as asset_id, attributes.serial"

/* Returns the trimmed parts, or NULL when memory runs out. */
static struct text *split(struct arena *arena, struct text text, char separator, size_t *count)
{
    struct text *parts = arena_array(arena, text.size + 1, sizeof *parts);
    const char *start = text.data;
    *count = 0;
    for (const char *at = start; parts != NULL && at <= text.data + text.size; at++) {
        if (at == text.data + text.size || *at == separator) {
            parts[(*count)++] = text_trim(text_between(start, at));
            start = at + 1;
        }
    }
    return parts;
}

static bool is_field(const struct key_path *path, const struct name *field)
{
    return field != NULL && path->count == 1 && text_equal(path->fields[0], field->text);
}

/* A field that no message can have would turn deduplication off without a word. */
static bool check_path(const struct loader *loader, const struct entry *entry,
                       const struct normalizer *normalizer, const struct key_path *path)
{
    for (size_t i = 0; i < path->count; i++) {
        if (path->fields[i].size == 0 || text_is(path->fields[i], "*")) {
            return setting_refuse(loader, entry, EXPECTED, NULL);
        }
    }
    const struct schema *schema = normalizer->schema;
    struct nearest nearest = nearest_among(path->fields[0], NULL, 0);
    for (const struct name *name = schema->names; name < schema->names + schema->name_count;
         name++) {
        if (text_equal(name->text, path->fields[0])) {
            return true;
        }
        nearest_offer(&nearest, name->text);
    }
    return normalizer->unknown_fields == UNKNOWN_KEEP ||
           setting_refuse(loader, entry, "paths that start with a field of the schema", &nearest);
}

bool dedupe_key_load(const struct loader *loader, const struct entry *entry,
                     const struct normalizer *normalizer, struct dedupe_key *key)
{
    static const struct key_path whole_body = {0};
    if (entry == NULL) {
        return true;
    }
    if (strcmp(entry->value, "*") == 0) {
        *key = (struct dedupe_key){entry->value, &whole_body, 1, true};
        return true;
    }
    struct arena *arena = &loader->config->arena;
    const struct schema *schema = normalizer->schema;
    size_t count = 0;
    const struct text *texts = split(arena, text_of(entry->value), ',', &count);
    struct key_path *paths = texts != NULL ? arena_array(arena, count, sizeof *paths) : NULL;
    *key = (struct dedupe_key){.text = entry->value, .paths = paths};
    for (size_t i = 0; paths != NULL && i < count; i++) {
        struct key_path *path = &paths[key->path_count];
        path->fields = split(arena, texts[i], '.', &path->count);
        if (!allocated(path->fields, loader->error) ||
            !check_path(loader, entry, normalizer, path)) {
            return false;
        }
        /* These three are in the raw message, but not in its body. */
        key->has_timestamp |= is_field(path, schema->time_field);
        key->path_count += !is_field(path, schema->time_field) &&
                           !is_field(path, schema->type_field) &&
                           !is_field(path, schema->version_field);
    }
    return allocated(paths, loader->error);
}
