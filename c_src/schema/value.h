/* Checks one value against its rule. */
#pragma once

#include "base/error.h"
#include "schema/schema.h"
#include "json/tape.h"

/* Where a value is, innermost step first. It lives on the stack and is spelled out only for an
 * error. */
struct path {
    const struct path *parent;
    const struct name *field; /* NULL for an array's item */
    size_t index;
};

bool value_check_fully(struct tape *tape, struct token *value, const struct rule *rule,
                       const struct path *path, struct error *error);

/* Rewrites the value on the tape where the rule converts it, as it does a time. */
static inline bool value_check(struct tape *tape, struct token *value, const struct rule *rule,
                               const struct path *path, struct error *error)
{
    return (rule->form == RULE_PLAIN && (rule->kinds >> value->kind & 1)) ||
           value_check_fully(tape, value, rule, path, error);
}
