/* The words of a schema, and the bounds on how many it has. */
#include "base/bounds.h"
#include "schema/compiler.h"

bool count_rules(struct compiler *c, const yaml_node_t *node, size_t count)
{
    c->rule_count += count;
    if (c->depth == MAX_RULE_DEPTH || c->rule_count > MAX_RULES) {
        return document_fail(
            c->document, node,
            "a schema may have %d rules, nested %d deep, with aliases and definitions "
            "expanded",
            MAX_RULES, MAX_RULE_DEPTH);
    }
    return true;
}

bool is_yaml_null(const yaml_node_t *node)
{
    static const char *const words[] = {"", "~", "null", "Null", "NULL"};
    return document_is_unquoted(node) && text_index(text_of((const char *)node->data.scalar.value),
                                                    words, COUNT_OF(words)) < COUNT_OF(words);
}

bool text_compile(const struct compiler *c, const yaml_node_t *node, struct text *text)
{
    if (!document_scalar(c->document, node, text)) {
        return false;
    }
    if (text->size > MAX_LITERAL_BYTES) {
        return document_fail(c->document, node, "a value may have %d bytes", MAX_LITERAL_BYTES);
    }
    if (document_is_unquoted(node) && (text_starts_with(*text, ":") || text_is(*text, "nil"))) {
        return document_fail(
            c->document, node,
            "YAML has no atoms: write null for nil, and a name without its colon; or put "
            "\"%s\" in quotes to mean that text",
            text_show(*text).string);
    }
    char *bytes = document_allocate(c->document, text->size + sizeof(uint64_t), 1);
    text->data = bytes != NULL ? memcpy(bytes, text->data, text->size) : NULL;
    return bytes != NULL;
}

static bool is_valid_name(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < 0x20 || text.data[i] == '"' || text.data[i] == '\\') {
            return false;
        }
    }
    return text.size > 0 && text.size <= MAX_ATOM_BYTES;
}

static bool check_name(const struct compiler *c, const yaml_node_t *node, struct text text)
{
    if (!is_valid_name(text)) {
        document_fail(c->document, node,
                      "a name has 1 to %d bytes, and no quote, backslash or control character",
                      MAX_ATOM_BYTES);
    } else if (text_is(text, "<<") && document_is_unquoted(node)) {
        document_fail(c->document, node, "YAML's merge key \"<<\" is not supported");
    } else if (text_is(text, "__struct__")) {
        document_fail(c->document, node, "the name __struct__ is Elixir's own");
    } else if (c->schema->name_count == MAX_SCHEMA_NAMES) {
        document_fail(c->document, node, "a schema may have %d names", MAX_SCHEMA_NAMES);
    } else {
        return true;
    }
    return false;
}

const struct name *name_compile(struct compiler *c, const yaml_node_t *node)
{
    struct text text;
    if (!document_scalar(c->document, node, &text)) {
        return NULL;
    }
    struct name *name = c->names;
    for (; name < c->names + c->schema->name_count; name++) {
        if (text_equal(name->text, text)) {
            return name;
        }
    }
    if (!check_name(c, node, text) || !text_compile(c, node, &name->text)) {
        return NULL;
    }
    name->prefix = key_prefix(name->text);
    name->index = (uint16_t)c->schema->name_count++;
    return name;
}
