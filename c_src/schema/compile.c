/* Compiles a schema's YAML into the tables that the checker reads. */
#include "base/bounds.h"
#include "schema/rule.h"
#include "json/tape.h"

enum {
    MAX_VARIANTS = 1024
};

struct compiler {
    struct document *document;
    struct rule_compiler rules;
    struct schema *schema;
    struct name *names;
    struct variant *variants;
};

static bool is_valid_name(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < 0x20 || text.data[i] == '"' || text.data[i] == '\\') {
            return false;
        }
    }
    return text.size > 0 && text.size <= MAX_ATOM_BYTES;
}

/* Zeros follow the copy, for key_prefix and for printing. */
static bool copy_text(const struct compiler *c, struct text text, struct text *copy)
{
    char *bytes = document_allocate(c->document, text.size + sizeof(uint64_t), 1);
    if (bytes != NULL) {
        *copy = (struct text){memcpy(bytes, text.data, text.size), text.size};
    }
    return bytes != NULL;
}

/* Equal names share one index. */
static bool compile_name(struct compiler *c, const yaml_node_t *node, struct name *name)
{
    struct text text;
    if (!document_scalar(c->document, node, &text)) {
        return false;
    }
    if (!is_valid_name(text)) {
        document_fail(c->document, node,
                      "a name has 1 to %d bytes, and no quote, backslash or control character",
                      MAX_ATOM_BYTES);
        return false;
    }
    for (size_t i = 0; i < c->schema->name_count; i++) {
        if (text_equal(c->names[i].text, text)) {
            *name = c->names[i];
            return true;
        }
    }
    if (c->schema->name_count == MAX_SCHEMA_NAMES) {
        document_fail(c->document, node, "a schema may have %d names", MAX_SCHEMA_NAMES);
        return false;
    }
    if (!copy_text(c, text, &name->text)) {
        return false;
    }
    name->prefix = key_prefix(name->text);
    name->index = (uint16_t)c->schema->name_count;
    c->names[c->schema->name_count++] = *name;
    return true;
}

/* The type, time and version fields are named first, so they have the lowest indexes. */
static bool is_header_field(const struct schema *schema, struct name name)
{
    return name.index < (schema->versioned ? 3 : 2);
}

static bool is_new_field(const struct schema *schema, const struct field *fields, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (fields[i].name.index == fields[index].name.index) {
            return false;
        }
    }
    return !is_header_field(schema, fields[index].name);
}

static bool compile_fields(struct compiler *c, const yaml_node_t *node, struct variant *variant)
{
    if (!document_count(c->document, node, YAML_MAPPING_NODE, &variant->field_count)) {
        return false;
    }
    struct field *fields = document_allocate(c->document, variant->field_count, sizeof *fields);
    if (fields == NULL) {
        return false;
    }
    variant->fields = fields;
    for (size_t i = 0; i < variant->field_count; i++) {
        const yaml_node_t *key = document_key(c->document, node, i);
        if (!compile_name(c, key, &fields[i].name) ||
            !rule_compile(&c->rules, document_value(c->document, node, i), &fields[i].rule)) {
            return false;
        }
        if (!is_new_field(c->schema, fields, i)) {
            document_fail(c->document, key, "the field \"%s\" is declared twice",
                          fields[i].name.text.data);
            return false;
        }
    }
    return true;
}

static bool add_variant(struct compiler *c, const yaml_node_t *type, struct variant variant)
{
    if (!compile_name(c, type, &variant.type)) {
        return false;
    }
    for (size_t i = 0; i < c->schema->variant_count; i++) {
        if (c->variants[i].type.index == variant.type.index &&
            text_equal(c->variants[i].version, variant.version)) {
            document_fail(c->document, type, "the type \"%s\" is declared twice",
                          variant.type.text.data);
            return false;
        }
    }
    if (c->schema->variant_count == MAX_VARIANTS) {
        document_fail(c->document, type, "a schema may have %d types, counting each version",
                      MAX_VARIANTS);
        return false;
    }
    c->variants[c->schema->variant_count++] = variant;
    return true;
}

/* One entry of `messages`: types that share a version and their fields. */
static bool compile_message(struct compiler *c, const yaml_node_t *node)
{
    enum {
        TYPES,
        FIELDS,
        VERSION,
        KEY_COUNT
    };
    static const char *const keys[KEY_COUNT] = {"types", "fields", "version"};
    const yaml_node_t *values[KEY_COUNT] = {0};
    size_t key_count = c->schema->versioned ? KEY_COUNT : VERSION;
    struct text version = text_of("");
    struct variant variant = {0};
    size_t type_count = 0;
    bool compiled =
        document_record(c->document, node, keys, key_count, key_count, values) &&
        (values[VERSION] == NULL || document_scalar(c->document, values[VERSION], &version)) &&
        copy_text(c, version, &variant.version) && compile_fields(c, values[FIELDS], &variant) &&
        document_count(c->document, values[TYPES], YAML_SEQUENCE_NODE, &type_count);
    for (size_t i = 0; compiled && i < type_count; i++) {
        compiled = add_variant(c, document_item(c->document, values[TYPES], i), variant);
    }
    return compiled;
}

static bool compile_messages(struct compiler *c, const yaml_node_t *node)
{
    size_t count = 0;
    bool compiled = document_count(c->document, node, YAML_SEQUENCE_NODE, &count);
    for (size_t i = 0; compiled && i < count; i++) {
        compiled = compile_message(c, document_item(c->document, node, i));
    }
    if (compiled && c->schema->variant_count == 0) {
        document_fail(c->document, node, "expected at least one type");
        return false;
    }
    return compiled;
}

static bool compile_header_field(struct compiler *c, const yaml_node_t *node, struct name *name)
{
    size_t known = c->schema->name_count;
    if (!compile_name(c, node, name)) {
        return false;
    }
    if (name->index < known) {
        document_fail(c->document, node, "the field \"%s\" is declared twice", name->text.data);
    }
    return name->index == known;
}

static bool compile_root(struct compiler *c, const yaml_node_t *root)
{
    enum {
        TYPE,
        TIME,
        MESSAGES,
        VERSION,
        UNKNOWN,
        KEY_COUNT
    };
    static const char *const keys[KEY_COUNT] = {"type_field", "time_field", "messages",
                                                "version_field", "unknown_fields"};
    const yaml_node_t *values[KEY_COUNT];
    if (!document_record(c->document, root, keys, KEY_COUNT, MESSAGES + 1, values)) {
        return false;
    }
    size_t unknown_fields = UNKNOWN_DROP;
    if (values[UNKNOWN] != NULL &&
        !document_choice(c->document, values[UNKNOWN], "value", unknown_fields_words,
                         COUNT_OF(unknown_fields_words), &unknown_fields)) {
        return false;
    }
    struct schema *schema = c->schema;
    schema->unknown_fields = (enum unknown_fields)unknown_fields;
    schema->versioned = values[VERSION] != NULL;
    return compile_header_field(c, values[TYPE], &schema->type_field) &&
           compile_header_field(c, values[TIME], &schema->time_field) &&
           (!schema->versioned ||
            compile_header_field(c, values[VERSION], &schema->version_field)) &&
           compile_messages(c, values[MESSAGES]);
}

const struct schema *schema_compile(struct arena *arena, const char *file, struct text yaml,
                                    struct problem *problem)
{
    struct document document = {.file = file, .arena = arena, .problem = problem};
    struct compiler c = {
        .document = &document,
        .rules = {.document = &document},
        .schema = document_allocate(&document, 1, sizeof *c.schema),
        .names = document_allocate(&document, MAX_SCHEMA_NAMES, sizeof *c.names),
        .variants = document_allocate(&document, MAX_VARIANTS, sizeof *c.variants),
    };
    if (c.schema == NULL || c.names == NULL || c.variants == NULL ||
        !document_open(&document, yaml)) {
        return NULL;
    }
    c.schema->names = c.names;
    c.schema->variants = c.variants;
    bool compiled = compile_root(&c, yaml_document_get_root_node(&document.yaml));
    document_close(&document);
    return compiled ? c.schema : NULL;
}
