#include "schema/path.h"

#include <stdio.h>

static void append_steps(const struct path *path, char *out, size_t capacity)
{
    if (path->parent != NULL) {
        append_steps(path->parent, out, capacity);
    }
    size_t used = strlen(out);
    const char *dot = path->parent != NULL ? "." : "";
    if (path->key != NULL) {
        (void)snprintf(out + used, capacity - used, "%s%s", dot, text_show(*path->key).string);
    } else {
        (void)snprintf(out + used, capacity - used, "%s%zu", dot, path->index);
    }
}

struct spelled_path path_spell(const struct path *path)
{
    struct spelled_path spelled = {""};
    if (path != NULL) {
        append_steps(path, spelled.string, sizeof spelled.string);
    }
    spelled.string[utf8_valid_size(text_of(spelled.string))] = '\0';
    return spelled;
}

bool path_reject(const struct path *path, struct error *error, enum error_code code, size_t offset,
                 const char *expected, const char *found)
{
    struct spelled_path spelled = path_spell(path);
    error_set(error, code, offset, "Expected \"%s\" to be %s, found %s.", spelled.string, expected,
              found);
    error_set_path(error, spelled.string);
    return false;
}
