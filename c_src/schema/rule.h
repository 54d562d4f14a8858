/* Compiles the part of the schema language that describes one value. */
#pragma once

#include "schema/document.h"
#include "schema/schema.h"

/* An alias can make a rule contain itself, or a small file stand for a huge tree. */
enum {
    MAX_RULE_DEPTH = 32,
    MAX_RULES = 20000
};

struct rule_compiler {
    struct document *document;
    size_t rule_count;
    unsigned depth;
};

/* `node` is a type's name, a list of alternatives, or a mapping with `type` and its details. */
bool rule_compile(struct rule_compiler *compiler, const yaml_node_t *node, struct rule *rule);

/* The rules of the type and version fields, and of the time field. */
extern const struct rule *const string_rule;
extern const struct rule *const time_rule;
