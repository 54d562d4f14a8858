/* Checks values against their rules, and edits the tape where a rule converts or reshapes one. */
#pragma once

#include "schema/path.h"
#include "schema/schema.h"

/* The state of checking one message. */
struct checker {
    struct tape *tape;
    struct error *error;
    enum unknown_fields unknown_fields;
    struct spare_room room;
    bool has_dropped;
    /* Defaults inside arrays can make a result far larger than its message. */
    size_t default_bytes;
    size_t max_default_bytes;
};

bool value_check_fully(struct checker *c, struct token *value, const struct rule *rule,
                       const struct path *path);

static inline bool value_check(struct checker *c, struct token *value, const struct rule *rule,
                               const struct path *path)
{
    return (rule->sure_kinds >> value->kind & 1) || value_check_fully(c, value, rule, path);
}

/* `invalid_value`, quoting the value after `found` if that is given. Returns false. */
bool value_reject(const struct checker *c, const struct token *value, const char *expected,
                  const struct path *path, const char *found) __attribute__((cold));
