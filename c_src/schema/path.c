#include "schema/path.h"

#include <stdio.h>

static const struct path *ancestor(const struct path *path, size_t steps_up)
{
    for (; steps_up > 0; steps_up--) {
        path = path->parent;
    }
    return path;
}

/* Without recursion, since the caller may have used up most of the stack. */
struct spelled_path path_spell(const struct path *path)
{
    struct spelled_path spelled = {""};
    size_t depth = 0;
    for (const struct path *step = path; step != NULL; step = step->parent) {
        depth++;
    }
    for (size_t used = 0; depth > 0 && used + 1 < sizeof spelled.string;
         used = strlen(spelled.string)) {
        const struct path *step = ancestor(path, --depth);
        const char *dot = step->parent != NULL ? "." : "";
        char *out = spelled.string + used;
        size_t room = sizeof spelled.string - used;
        if (step->key != NULL) {
            (void)snprintf(out, room, "%s%s", dot, text_show(*step->key).string);
        } else {
            (void)snprintf(out, room, "%s%zu", dot, step->index);
        }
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
