/* Writes a schema as JSON Schema. Bounds and defaults keep the spelling that the schema gave them,
 * which jansson would lose: it rounds floats, and refuses integers past 64 bits. */
#include "schema/cron.h"
#include "schema/describe.h"
#include "schema/timestamp.h"
#include "json/write.h"

#include <ctype.h>

struct exporter {
    struct buf *out;
    int depth;
    bool has_sibling;
    const struct schema *schema;
    bool uses_time;
    bool uses_cron;
};

/* The fields that an object has besides its shape's. Each may be NULL. */
struct extras {
    const struct name *type_field; /* or a union's tag */
    const struct name *version_field;
    const struct name *time_field;
};

/* Variants that differ only in their type. */
struct variant_group {
    const struct variant *first;
    size_t count;
};

/* Each member or item gets a line. `key` is NULL for an array's item and for the root. */
static void start_value(struct exporter *e, const char *key)
{
    if (e->depth > 0) {
        buf_append_format(e->out, "%s\n%*s", e->has_sibling ? "," : "", 2 * e->depth, "");
    }
    if (key != NULL) {
        write_json_string(e->out, text_of(key));
        buf_append_string(e->out, ": ");
    }
    e->has_sibling = true;
}

static void print_open(struct exporter *e, const char *key, char bracket)
{
    start_value(e, key);
    buf_append_byte(e->out, bracket);
    e->depth++;
    e->has_sibling = false;
}

static void print_close(struct exporter *e, char bracket)
{
    e->depth--;
    if (e->has_sibling) {
        buf_append_format(e->out, "\n%*s", 2 * e->depth, "");
    }
    buf_append_byte(e->out, bracket);
    e->has_sibling = true;
}

static void print_string(struct exporter *e, const char *key, struct text text)
{
    start_value(e, key);
    write_json_string(e->out, text);
}

/* A value that is JSON already. */
static void print_json(struct exporter *e, const char *key, struct text json)
{
    start_value(e, key);
    buf_append(e->out, json);
}

static void print_word(struct exporter *e, const char *key, const char *word)
{
    print_string(e, key, text_of(word));
}

/* These write keywords into the schema object that is open. */
static void export_rule(struct exporter *e, const struct rule *rule);

static const char *type_word(const struct rule *rule)
{
    static const char *const words[] = {
        [TOKEN_NULL] = "null",    [TOKEN_TRUE] = "boolean",  [TOKEN_BIG_INTEGER] = "integer",
        [TOKEN_FLOAT] = "number", [TOKEN_STRING] = "string", [TOKEN_ARRAY] = "array",
        [TOKEN_OBJECT] = "object"};
    enum token_kind widest = TOKEN_OBJECT;
    while (!rule_takes(rule, widest)) {
        widest--;
    }
    return words[widest];
}

static void print_pattern(struct exporter *e, struct buf *pattern)
{
    print_string(e, "pattern", buf_text(pattern));
    e->out->failed |= pattern->failed;
    buf_free(pattern);
}

static void append_code(struct buf *pattern, uint32_t code)
{
    if (code < 0x80 && isalnum((int)code)) {
        buf_append_byte(pattern, (char)code);
    } else if (code <= 0xFFFF) {
        buf_append_format(pattern, "\\u%04X", (unsigned)code);
    } else {
        /* Dialects differ in their escapes for these. */
        char bytes[UTF8_MAX_SIZE];
        buf_append(pattern, text_between(bytes, utf8_put(bytes, code)));
    }
}

/* As "no other character", since in some dialects `$` also matches before a last newline. */
static void export_characters(struct exporter *e, const struct charset *set)
{
    struct buf pattern = {0};
    buf_append_string(&pattern, "[^");
    for (const struct code_range *at = set->ranges; at < set->ranges + set->range_count; at++) {
        append_code(&pattern, at->first);
        if (at->last > at->first) {
            buf_append_byte(&pattern, '-');
            append_code(&pattern, at->last);
        }
    }
    buf_append_byte(&pattern, ']');
    print_open(e, "not", '{');
    print_pattern(e, &pattern);
    print_close(e, '}');
}

static void export_bounds(struct exporter *e, const struct rule *rule)
{
    static const char *const keys[][2] = {
        {"minimum", "maximum"}, {"minLength", "maxLength"}, {"minItems", "maxItems"}};
    size_t kind = rule_takes(rule, TOKEN_STRING) + 2 * (size_t)rule_takes(rule, TOKEN_ARRAY);
    const char *const sources[] = {rule->limits->min.source, rule->limits->max.source};
    for (size_t i = 0; i < 2; i++) {
        if (sources[i] != NULL) {
            print_json(e, keys[kind][i], text_of(sources[i]));
        }
    }
}

static void export_limits(struct exporter *e, const struct rule *rule)
{
    const struct limits *limits = rule->limits;
    export_bounds(e, rule);
    if (limits->value_count > 0) {
        print_open(e, "enum", '[');
        for (size_t i = 0; i < limits->value_count; i++) {
            (rule_takes(rule, TOKEN_STRING) ? print_string : print_json)(e, NULL,
                                                                         limits->values[i]);
        }
        print_close(e, ']');
    }
    if (limits->characters != NULL) {
        export_characters(e, limits->characters);
    }
}

static void export_nested(struct exporter *e, const char *key, const struct rule *rule,
                          const struct field_default *default_value)
{
    print_open(e, key, '{');
    export_rule(e, rule);
    if (default_value != NULL) {
        print_json(e, "default", default_value->json);
    }
    print_close(e, '}');
}

static void export_properties(struct exporter *e, struct variant_group group, struct extras extras)
{
    const struct shape *shape = &group.first->shape;
    print_open(e, "properties", '{');
    if (extras.type_field != NULL) {
        print_open(e, extras.type_field->text.data, '{');
        print_open(e, "enum", '[');
        for (size_t i = 0; i < group.count; i++) {
            print_string(e, NULL, group.first[i].type.text);
        }
        print_close(e, ']');
        print_close(e, '}');
    }
    if (extras.version_field != NULL) {
        print_open(e, extras.version_field->text.data, '{');
        print_string(e, "const", group.first->version);
        print_close(e, '}');
    }
    if (extras.time_field != NULL) {
        export_nested(e, extras.time_field->text.data, &e->schema->time_rule, NULL);
    }
    for (const struct field *at = shape->fields; at < shape->fields + shape->field_count; at++) {
        export_nested(e, at->name.text.data, &at->rule, at->default_value);
    }
    print_close(e, '}');
}

static void export_required(struct exporter *e, const struct shape *shape, struct extras extras)
{
    print_open(e, "required", '[');
    if (extras.type_field != NULL) {
        print_string(e, NULL, extras.type_field->text);
    }
    if (extras.version_field != NULL) {
        print_string(e, NULL, extras.version_field->text);
    }
    if (extras.time_field != NULL && !rule_takes(&e->schema->time_rule, TOKEN_NULL)) {
        print_string(e, NULL, extras.time_field->text);
    }
    for (size_t i = 0; i < shape->field_count; i++) {
        if (!shape->fields[i].is_optional) {
            print_string(e, NULL, shape->fields[i].name.text);
        }
    }
    print_close(e, ']');
}

static void export_choice(struct exporter *e, const struct choice *choice)
{
    print_open(e, NULL, '{');
    print_open(e, choice->is_exclusive ? "oneOf" : "anyOf", '[');
    for (size_t i = 0; i < choice->count; i++) {
        const char *name = choice->names[i].text.data;
        start_value(e, NULL);
        buf_append_format(e->out,
                          "{\"required\": [\"%s\"], "
                          "\"properties\": {\"%s\": {\"not\": {\"type\": \"null\"}}}}",
                          name, name);
    }
    print_close(e, ']');
    print_close(e, '}');
}

static void export_group(struct exporter *e, struct variant_group group, struct extras extras)
{
    const struct shape *shape = &group.first->shape;
    export_properties(e, group, extras);
    export_required(e, shape, extras);
    if (shape->choice_count > 0) {
        print_open(e, "allOf", '[');
        for (size_t i = 0; i < shape->choice_count; i++) {
            export_choice(e, &shape->choices[i]);
        }
        print_close(e, ']');
    }
    if (shape_unknown_fields(shape, e->schema->unknown_fields) == UNKNOWN_REJECT) {
        print_json(e, "additionalProperties", text_of("false"));
    }
}

/* The cases of a union, or with `extras` the messages. */
static void export_variants(struct exporter *e, const struct variant *variants, size_t count,
                            struct extras extras)
{
    print_open(e, "oneOf", '[');
    for (struct variant_group group = {variants, 0}; group.first < variants + count;
         group.first += group.count) {
        group.count = variant_run(group.first, variants + count);
        print_open(e, NULL, '{');
        export_group(e, group, extras);
        print_close(e, '}');
    }
    print_close(e, ']');
}

static void export_time(struct exporter *e, const struct rule *rule)
{
    e->uses_time = true;
    if (rule_takes(rule, TOKEN_NULL)) {
        print_json(e, "anyOf", text_of("[{\"$ref\": \"#/$defs/time\"}, {\"type\": \"null\"}]"));
    } else {
        print_word(e, "$ref", "#/$defs/time");
    }
}

static void export_typed(struct exporter *e, const struct rule *rule)
{
    print_word(e, "type", type_word(rule));
    if (rule->limits != NULL) {
        export_limits(e, rule);
    }
    if (rule->form == RULE_ARRAY) {
        export_nested(e, "items", rule->children, NULL);
    } else if (rule->form == RULE_OBJECT) {
        export_group(e, (struct variant_group){rule->variants, 1}, (struct extras){0});
    } else if (rule->form == RULE_UNION) {
        export_variants(e, rule->variants, rule->variant_count,
                        (struct extras){.type_field = rule->tag});
    }
}

static void export_rule(struct exporter *e, const struct rule *rule)
{
    if (rule->form == RULE_TIME) {
        export_time(e, rule);
    } else if (rule->form == RULE_CRON) {
        e->uses_cron = true;
        print_word(e, "$ref", "#/$defs/cron");
    } else if (rule->form == RULE_ALTERNATIVES) {
        print_open(e, "anyOf", '[');
        for (size_t i = 0; i < rule->child_count; i++) {
            export_nested(e, NULL, &rule->children[i], NULL);
        }
        print_close(e, ']');
    } else if (rule->kinds != ALL_KINDS) {
        export_typed(e, rule);
    }
}

static void export_definitions(struct exporter *e)
{
    print_open(e, "$defs", '{');
    if (e->uses_time) {
        print_open(e, "time", '{');
        print_json(e, "type", text_of("[\"integer\", \"string\"]"));
        print_json(e, "minimum", text_of("-9223372036854775808"));
        print_json(e, "maximum", text_of("9223372036854775807"));
        print_word(e, "pattern", TIMESTAMP_PATTERN);
        print_close(e, '}');
    }
    if (e->uses_cron) {
        struct buf pattern = {0};
        cron_write_pattern(&pattern);
        print_open(e, "cron", '{');
        print_word(e, "type", "string");
        print_pattern(e, &pattern);
        print_close(e, '}');
    }
    print_close(e, '}');
}

void describe_as_json_schema(struct buf *out, const struct schema *schema, const char *title)
{
    struct exporter *e = &(struct exporter){.out = out, .schema = schema};
    print_open(e, NULL, '{');
    print_word(e, "$schema", "https://json-schema.org/draft/2020-12/schema");
    print_word(e, "title", title);
    print_word(e, "type", "object");
    export_variants(e, schema->variants, schema->variant_count,
                    (struct extras){schema->type_field, schema->version_field, schema->time_field});
    export_definitions(e);
    print_close(e, '}');
    buf_append_byte(out, '\n');
}
