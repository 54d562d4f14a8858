#include "schema/schema.h"

#include "base/file.h"

#include <strings.h>

const char *const unknown_fields_words[] = {
    [UNKNOWN_DROP] = "drop", [UNKNOWN_KEEP] = "keep", [UNKNOWN_REJECT] = "reject"};

const struct schema *schema_load(struct arena *arena, const char *path, struct error *error)
{
    struct buf yaml = {0};
    const struct schema *schema = NULL;
    if (file_read_settings(path, &yaml, error)) {
        schema = schema_compile(arena, path, buf_text(&yaml), error);
    }
    buf_free(&yaml);
    return schema;
}

bool schema_is_path(const char *word)
{
    const char *extension = strrchr(word, '.');
    return extension != NULL &&
           (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0);
}

const struct name *schema_find_type(const struct schema *schema, struct text name,
                                    struct nearest *nearest)
{
    for (size_t i = 0; i < schema->variant_count; i++) {
        if (text_equal(schema->variants[i].type.text, name)) {
            return &schema->variants[i].type;
        }
    }
    *nearest = (struct nearest){.given = name};
    for (size_t i = 0; i < schema->variant_count; i++) {
        nearest_offer(nearest, schema->variants[i].type.text);
    }
    return NULL;
}
