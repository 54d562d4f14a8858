#include "schema/value.h"

#include "schema/timestamp.h"

#include <stdio.h>

static void spell_path(const struct path *path, char *out, size_t capacity)
{
    out[0] = '\0';
    if (path->parent != NULL) {
        spell_path(path->parent, out, capacity);
    }
    size_t used = strlen(out);
    const char *dot = path->parent != NULL ? "." : "";
    if (path->field != NULL) {
        (void)snprintf(out + used, capacity - used, "%s%s", dot, path->field->text.data);
    } else {
        (void)snprintf(out + used, capacity - used, "%s%zu", dot, path->index);
    }
}

/* Quotes the value too when `found` is about its contents rather than its type. */
static bool reject(const struct tape *tape, const struct token *value, const struct rule *rule,
                   const struct path *path, const char *found, struct error *error)
{
    char spelled[sizeof error->message];
    spell_path(path, spelled, sizeof spelled);
    if (found == NULL) {
        error_set(error, ERROR_WRONG_TYPE, value->start, "Expected \"%s\" to be %s, found %s.",
                  spelled, rule->expected, token_describe(value));
    } else {
        bool is_string = value->kind == TOKEN_STRING;
        const char *quote = is_string ? "\"" : "";
        struct text text = is_string ? token_text(tape, value) : token_source(tape, value);
        error_set(error, ERROR_INVALID_VALUE, value->start,
                  "Expected \"%s\" to be %s, found %s: %s%s%s.", spelled, rule->expected, found,
                  quote, text_show(text).string, quote);
    }
    error_set_path(error, spelled);
    return false;
}

static bool check_time(struct tape *tape, struct token *value, const struct rule *rule,
                       const struct path *path, struct error *error)
{
    int64_t epoch_ms = 0;
    const char *fault = timestamp_read(tape, value, &epoch_ms);
    if (fault != NULL) {
        return reject(tape, value, rule, path, fault, error);
    }
    if (value->kind != TOKEN_INTEGER) {
        value->kind = TOKEN_INTEGER;
        value->flags = TOKEN_EDITED;
        value->integer = epoch_ms;
        /* The source of whatever holds it is stale too, and only the root is always rewritten. */
        tape->compact = tape->compact && path->parent == NULL;
    }
    return true;
}

static bool check_items(struct tape *tape, struct token *array, const struct rule *item_rule,
                        const struct path *path, struct error *error)
{
    struct path step = {.parent = path};
    for (struct token *item = array + 1; step.index < array->size; item += token_span(item)) {
        if (!value_check(tape, item, item_rule, &step, error)) {
            return false;
        }
        step.index++;
    }
    return true;
}

static const struct rule *alternative_for(const struct rule *rule, const struct token *value)
{
    const struct rule *alternative = rule->children;
    while (!(alternative->kinds >> value->kind & 1)) {
        alternative++;
    }
    return alternative;
}

bool value_check_fully(struct tape *tape, struct token *value, const struct rule *rule,
                       const struct path *path, struct error *error)
{
    if (!(rule->kinds >> value->kind & 1)) {
        return reject(tape, value, rule, path, NULL, error);
    }
    switch (rule->form) {
    case RULE_TIME:
        return check_time(tape, value, rule, path, error);
    case RULE_ARRAY:
        return check_items(tape, value, rule->children, path, error);
    case RULE_ALTERNATIVES:
        return value_check(tape, value, alternative_for(rule, value), path, error);
    case RULE_PLAIN:
        break;
    }
    return true;
}
