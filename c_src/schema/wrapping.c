#include "schema/wrapping.h"

#include <stdio.h>

static bool starts_as_container(struct text text)
{
    text = text_trim(text);
    return text_starts_with(text, "{") || text_starts_with(text, "[");
}

/* The value of a key of the root that the schema has not claimed, or NULL. */
static const struct token *find_undeclared(const struct tape *tape, const char *name)
{
    const struct token *value = tape_find_received(tape, tape->tokens, text_of(name));
    return value != NULL && !(value[-1].flags & TOKEN_DECLARED) ? value : NULL;
}

bool wrapping_is_connect(const struct tape *tape)
{
    const struct token *schema = find_undeclared(tape, "schema");
    const struct token *payload = find_undeclared(tape, "payload");
    return schema != NULL && payload != NULL &&
           (schema->kind == TOKEN_OBJECT || schema->kind == TOKEN_NULL) &&
           tape->tokens->span == 1 + key_span(schema - 1) + key_span(payload - 1);
}

const char *wrapping_describe_root(const struct tape *tape)
{
    const struct token *root = tape->tokens;
    return root->kind == TOKEN_STRING && starts_as_container(token_text(tape, root))
               ? "a string with JSON in it, so the message was encoded twice"
               : token_describe(root);
}

/* Worded to follow "found", or NULL. */
static const char *describe_header(struct text raw, size_t skipped)
{
    static const char zeros[REGISTRY_HEADER_SIZE];
    size_t size = registry_header_size(raw);
    if (size == 0 || (skipped == 0 && memcmp(raw.data, zeros, sizeof zeros) == 0)) {
        return NULL;
    }
    if (!starts_as_container(text_after(raw, size))) {
        return "a schema registry's header before other data, such as Avro or Protobuf";
    }
    return skipped == 0 ? "a schema registry's five-byte header" : NULL;
}

void wrapping_explain_bytes(struct text raw, size_t header_size, struct error *error)
{
    const char *format = text_foreign_format(raw);
    const char *found = format != NULL ? format : describe_header(raw, header_size);
    if (error->code == ERROR_INVALID_JSON && found != NULL) {
        (void)snprintf(error->message, sizeof error->message, "Expected JSON text, found %s%s.",
                       format != NULL ? "what looks like " : "", found);
    }
}

void wrapping_explain_object(const struct tape *tape, struct error *error)
{
    bool is_about_keys = error->code == ERROR_MISSING_FIELD || error->code == ERROR_UNKNOWN_FIELD;
    if (is_about_keys && wrapping_is_connect(tape)) {
        (void)snprintf(error->message, sizeof error->message,
                       "Expected a message, found Kafka Connect's wrapper of \"schema\" and "
                       "\"payload\" (set value.converter.schemas.enable=false).");
    }
}
