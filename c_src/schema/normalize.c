#include "schema/normalize.h"

#include "base/buf.h"
#include "schema/rule.h"
#include "schema/value.h"
#include "json/scan.h"

struct checker {
    const struct normalizer *normalizer;
    const struct schema *schema;
    struct tape *tape;
    struct token *root;
    struct token *next_key;
    struct error *error;
    /* The body's run of members, which is being written at the end of the tape's. */
    uint32_t *body;
    uint32_t body_size;
    uint32_t declared_count;
};

static inline bool is_name(const struct name *name, uint64_t prefix, struct text text)
{
    return name->prefix == prefix && key_rest_equal(name->text, text);
}

static inline struct token *find_key_between(const struct tape *tape, const struct name *name,
                                             struct token *key, const struct token *end)
{
    for (; key < end; key += key_span(key)) {
        if (is_name(name, key->prefix, token_text(tape, key)) && !(key->flags & TOKEN_DUPLICATE)) {
            return key;
        }
    }
    return NULL;
}

/* Looks first after the last field found, as producers mostly keep to the schema's order. */
static inline struct token *find_key(const struct checker *c, const struct name *name)
{
    struct token *key = find_key_between(c->tape, name, c->next_key, c->root + c->root->span);
    return key != NULL ? key : find_key_between(c->tape, name, c->root + 1, c->next_key);
}

static void reject_missing(const struct checker *c, const struct name *name)
{
    enum {
        MOST_KEYS_COMPARED = 64
    };
    struct nearest nearest = {.given = name->text};
    for (size_t i = 0; i < c->root->size && i < MOST_KEYS_COMPARED; i++) {
        const struct token *key = tape_member(c->tape, c->root, i);
        if (!(key->flags & TOKEN_DECLARED)) {
            nearest_offer(&nearest, token_text(c->tape, key));
        }
    }
    if (nearest_is_slip(&nearest)) {
        error_set(c->error, ERROR_MISSING_FIELD, NO_OFFSET,
                  "Expected the field \"%s\", found only the similar \"%s\".", name->text.data,
                  text_show(nearest.best).string);
    } else {
        error_set(c->error, ERROR_MISSING_FIELD, NO_OFFSET,
                  "Expected the field \"%s\", found none.", name->text.data);
    }
    error_set_path(c->error, name->text.data);
}

/* Finds and checks a required field, and returns its value or NULL. */
static inline const struct token *take_field(struct checker *c, const struct name *name,
                                             const struct rule *rule)
{
    struct token *key = find_key(c, name);
    if (key == NULL) {
        reject_missing(c, name);
        return NULL;
    }
    key->flags |= TOKEN_DECLARED;
    key->name = name->index;
    c->declared_count++;
    c->next_key = key + key_span(key);
    struct path path = {.field = name};
    return value_check(c->tape, key + 1, rule, &path, c->error) ? key + 1 : NULL;
}

static inline void add_to_body(struct checker *c, const struct token *value)
{
    c->body[c->body_size++] = (uint32_t)(value - 1 - c->tape->tokens);
}

static inline bool has_version(const struct variant *variant, struct text version)
{
    return key_prefix(variant->version) == key_prefix(version) &&
           key_rest_equal(variant->version, version);
}

/* The first variant with this version. */
static inline const struct variant *find_version(const struct schema *schema, struct text version)
{
    for (size_t i = 0; i < schema->variant_count; i++) {
        if (has_version(&schema->variants[i], version)) {
            return &schema->variants[i];
        }
    }
    return NULL;
}

static void reject_version(const struct checker *c, const struct token *value)
{
    const struct schema *schema = c->schema;
    struct buf known = {0};
    for (const struct variant *v = schema->variants; v < schema->variants + schema->variant_count;
         v++) {
        if (find_version(schema, v->version) == v) {
            buf_append_string(&known, known.size > 0 ? " or \"" : "\"");
            buf_append_string(&known, text_show(v->version).string);
            buf_append_byte(&known, '"');
        }
    }
    error_set(c->error, ERROR_UNSUPPORTED_VERSION, value->start,
              "Expected \"%s\" to be %.*s, found \"%s\".", schema->version_field.text.data,
              (int)known.size, buf_text(&known).data, text_show(token_text(c->tape, value)).string);
    error_set_path(c->error, schema->version_field.text.data);
    buf_free(&known);
}

/* A string that chooses the variant, padded for key_prefix, and where the message has it. */
struct tag {
    struct text text;
    size_t offset;
};

static bool take_version(struct checker *c, struct tag *version)
{
    if (!c->schema->versioned) {
        *version = (struct tag){c->schema->variants[0].version, NO_OFFSET};
        return true;
    }
    const struct token *value = take_field(c, &c->schema->version_field, string_rule);
    if (value == NULL) {
        return false;
    }
    *version = (struct tag){token_text(c->tape, value), value->start};
    if (find_version(c->schema, version->text) == NULL) {
        reject_version(c, value);
        return false;
    }
    add_to_body(c, value);
    return true;
}

static bool take_type(struct checker *c, struct tag *type)
{
    const struct name *fallback = c->normalizer->default_type;
    if (fallback != NULL && find_key(c, &c->schema->type_field) == NULL) {
        *type = (struct tag){fallback->text, NO_OFFSET};
        return true;
    }
    const struct token *value = take_field(c, &c->schema->type_field, string_rule);
    if (value != NULL) {
        *type = (struct tag){token_text(c->tape, value), value->start};
    }
    return value != NULL;
}

/* The first version that has a type of the schema. */
static struct text version_of(const struct schema *schema, const struct name *type)
{
    const struct variant *variant = schema->variants;
    while (variant->type.index != type->index) {
        variant++;
    }
    return variant->version;
}

static void reject_type(const struct checker *c, struct tag version, struct tag type)
{
    struct nearest nearest;
    const struct name *known = schema_find_type(c->schema, type.text, &nearest);
    if (known != NULL) {
        error_set(c->error, ERROR_UNSUPPORTED_VERSION, version.offset,
                  "Expected version \"%s\" for the type \"%s\", found \"%s\".",
                  text_show(version_of(c->schema, known)).string, known->text.data,
                  text_show(version.text).string);
        error_set_path(c->error, c->schema->version_field.text.data);
    } else {
        error_set(c->error, ERROR_UNKNOWN_TYPE, type.offset,
                  "Expected a known type, found \"%s\"%s.", text_show(type.text).string,
                  nearest_hint(&nearest).string);
        error_set_path(c->error, c->schema->type_field.text.data);
    }
}

static const struct variant *take_variant(struct checker *c)
{
    struct tag version;
    struct tag type;
    if (!take_version(c, &version) || !take_type(c, &type)) {
        return NULL;
    }
    uint64_t prefix = key_prefix(type.text);
    for (size_t i = 0; i < c->schema->variant_count; i++) {
        const struct variant *variant = &c->schema->variants[i];
        if (is_name(&variant->type, prefix, type.text) && has_version(variant, version.text)) {
            return variant;
        }
    }
    reject_type(c, version, type);
    return NULL;
}

/* Adds the undeclared fields to the run, in source order. */
static void add_unknown_fields(struct checker *c)
{
    const struct token *end = c->root + c->root->span;
    for (const struct token *key = c->root + 1; key < end; key += key_span(key)) {
        if (!(key->flags & (TOKEN_DECLARED | TOKEN_DUPLICATE))) {
            add_to_body(c, key + 1);
        }
    }
}

static void reject_unknown(const struct checker *c, const struct variant *variant,
                           const struct token *key)
{
    struct nearest nearest = {.given = token_text(c->tape, key)};
    for (size_t i = 0; i < variant->field_count; i++) {
        nearest_offer(&nearest, variant->fields[i].name.text);
    }
    struct shown name = text_show(nearest.given);
    error_set(c->error, ERROR_UNKNOWN_FIELD, key->start,
              "Expected only the fields of \"%s\", found \"%s\"%s.", variant->type.text.data,
              name.string, nearest_hint(&nearest).string);
    error_set_path(c->error, name.string);
}

/* Turns the root into the body, so that emitters need to know nothing but the tape. */
static bool finish_body(struct checker *c, const struct variant *variant, struct message *message)
{
    uint32_t declared_size = c->body_size;
    if (c->declared_count < c->root->size) {
        add_unknown_fields(c);
        if (c->normalizer->unknown_fields == UNKNOWN_REJECT) {
            reject_unknown(c, variant, &c->tape->tokens[c->body[declared_size]]);
            return false;
        }
    }
    struct token *body = c->root;
    body->flags |= TOKEN_EDITED;
    body->members = (uint32_t)c->tape->member_count;
    body->size = c->normalizer->unknown_fields == UNKNOWN_KEEP ? c->body_size : declared_size;
    c->tape->member_count += c->body_size;

    message->body = body;
    message->dropped = (struct token){.kind = TOKEN_OBJECT,
                                      .size = c->body_size - body->size,
                                      .members = body->members + body->size};
    return true;
}

static bool check_message(struct checker *c, struct message *message)
{
    const struct variant *variant = take_variant(c);
    const struct token *time =
        variant != NULL ? take_field(c, &c->schema->time_field, time_rule) : NULL;
    if (time == NULL) {
        return false;
    }
    message->type = &variant->type;
    message->timestamp = time->integer;
    for (size_t i = 0; i < variant->field_count; i++) {
        const struct field *field = &variant->fields[i];
        const struct token *value = take_field(c, &field->name, &field->rule);
        if (value == NULL) {
            return false;
        }
        add_to_body(c, value);
    }
    return finish_body(c, variant, message);
}

bool normalize(const struct normalizer *normalizer, struct tape *tape, struct text raw,
               struct message *message, struct error *error)
{
    if (raw.size > normalizer->max_message_bytes) {
        error_too_large(error, "a message", raw.size, normalizer->max_message_bytes);
        return false;
    }
    if (!scan_json(tape, raw, error)) {
        return false;
    }
    struct token *root = tape->tokens;
    if (root->kind != TOKEN_OBJECT) {
        error_set(error, ERROR_NOT_AN_OBJECT, root->start, "Expected a JSON object, found %s.",
                  token_describe(root));
        return false;
    }
    struct checker checker = {.normalizer = normalizer,
                              .schema = normalizer->schema,
                              .tape = tape,
                              .root = root,
                              .next_key = root + 1,
                              .error = error,
                              .body = tape_reserve_members(tape, root->size)};
    if (checker.body == NULL) {
        error_out_of_memory(error);
        return false;
    }
    return check_message(&checker, message);
}
