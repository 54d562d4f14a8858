#include "schema/rule.h"

#include "json/tape.h"

#define KIND(name) (1U << TOKEN_##name)
#define INTEGERS (KIND(INTEGER) | KIND(BIG_INTEGER))
#define NUMBERS (INTEGERS | KIND(FLOAT))

enum type {
    STRING,
    INTEGER,
    NUMBER,
    BOOLEAN,
    NULL_TYPE,
    OBJECT,
    ARRAY,
    TIME,
    ANY,
    TYPE_COUNT
};

static const char *const type_names[TYPE_COUNT] = {
    [STRING] = "string",   [INTEGER] = "integer", [NUMBER] = "number",
    [BOOLEAN] = "boolean", [NULL_TYPE] = "null",  [OBJECT] = "object",
    [ARRAY] = "array",     [TIME] = "time",       [ANY] = "any",
};

static const struct rule type_rules[TYPE_COUNT] = {
    [STRING] = {.kinds = KIND(STRING), .expected = "a string"},
    [INTEGER] = {.kinds = INTEGERS, .expected = "an integer"},
    [NUMBER] = {.kinds = NUMBERS, .expected = "a number"},
    [BOOLEAN] = {.kinds = KIND(TRUE) | KIND(FALSE), .expected = "a boolean"},
    [NULL_TYPE] = {.kinds = KIND(NULL), .expected = "null"},
    [OBJECT] = {.kinds = KIND(OBJECT), .expected = "an object"},
    [ARRAY] = {.kinds = KIND(ARRAY), .expected = "an array"},
    [TIME] = {.form = RULE_TIME,
              .kinds = NUMBERS | KIND(STRING),
              .expected = "epoch milliseconds or an RFC 3339 time"},
    [ANY] = {.kinds = ~0U, .expected = "any value"},
};

const struct rule *const string_rule = &type_rules[STRING];
const struct rule *const time_rule = &type_rules[TIME];

static bool compile_type(const struct document *document, const yaml_node_t *node,
                         struct rule *rule)
{
    size_t type = 0;
    if (!document_choice(document, node, "type", type_names, TYPE_COUNT, &type)) {
        return false;
    }
    /* A schema points at nothing static, since it may outlive a NIF library that is upgraded. */
    *rule = type_rules[type];
    rule->expected = arena_string(document->arena, text_of(rule->expected));
    return allocated(rule->expected, document->problem);
}

static bool compile_detailed(struct rule_compiler *compiler, const yaml_node_t *node,
                             struct rule *rule)
{
    enum {
        TYPE,
        ITEMS,
        KEY_COUNT
    };
    static const char *const keys[KEY_COUNT] = {"type", "items"};
    const yaml_node_t *values[KEY_COUNT];
    struct document *document = compiler->document;
    if (!document_record(document, node, keys, KEY_COUNT, 1, values) ||
        !compile_type(document, values[TYPE], rule)) {
        return false;
    }
    if (values[ITEMS] == NULL) {
        return true;
    }
    if (rule->kinds != KIND(ARRAY)) {
        document_fail(document, values[ITEMS], "only an array has \"items\"");
        return false;
    }
    struct rule *items = document_allocate(document, 1, sizeof *items);
    rule->form = RULE_ARRAY;
    rule->children = items;
    rule->child_count = 1;
    return items != NULL && rule_compile(compiler, values[ITEMS], items);
}

/* Joins the wording as "a, b or c". */
static bool add_alternative(const struct document *document, struct rule *rule,
                            const struct rule *alternative, bool is_last)
{
    rule->expected = rule->kinds == 0
                         ? alternative->expected
                         : arena_format(document->arena, "%s%s%s", rule->expected,
                                        is_last ? " or " : ", ", alternative->expected);
    rule->kinds |= alternative->kinds;
    return allocated(rule->expected, document->problem);
}

static bool compile_alternatives(struct rule_compiler *compiler, const yaml_node_t *node,
                                 struct rule *rule)
{
    struct document *document = compiler->document;
    size_t count = 0;
    if (!document_count(document, node, YAML_SEQUENCE_NODE, &count)) {
        return false;
    }
    if (count == 0) {
        document_fail(document, node, "expected at least one alternative");
        return false;
    }
    struct rule *children = document_allocate(document, count, sizeof *children);
    if (children == NULL) {
        return false;
    }
    *rule = (struct rule){.form = RULE_ALTERNATIVES, .children = children, .child_count = count};
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item = document_item(document, node, i);
        if (!rule_compile(compiler, item, &children[i])) {
            return false;
        }
        if (rule->kinds & children[i].kinds) {
            document_fail(document, item, "two alternatives take the same JSON type");
            return false;
        }
        if (!add_alternative(document, rule, &children[i], i + 1 == count)) {
            return false;
        }
    }
    return true;
}

bool rule_compile(struct rule_compiler *compiler, const yaml_node_t *node, struct rule *rule)
{
    if (compiler->depth == MAX_RULE_DEPTH || ++compiler->rule_count > MAX_RULES) {
        document_fail(compiler->document, node,
                      "a schema may have %d rules, nested %d deep, with aliases expanded",
                      MAX_RULES, MAX_RULE_DEPTH);
        return false;
    }
    if (node->type == YAML_SCALAR_NODE) {
        return compile_type(compiler->document, node, rule);
    }
    compiler->depth++;
    bool compiled = node->type == YAML_SEQUENCE_NODE ? compile_alternatives(compiler, node, rule)
                                                     : compile_detailed(compiler, node, rule);
    compiler->depth--;
    return compiled;
}
