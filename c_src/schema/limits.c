/* Compiles `min`, `max`, `enum` and `characters`, and words them. */
#include "base/buf.h"
#include "schema/compiler.h"
#include "json/number.h"
#include "json/scan.h"

#include <stdlib.h>

enum {
    MOST_VALUES_NAMED = 12
};

/* The scalar's text, if it is a JSON number of one of these kinds. */
static bool compile_number(const struct compiler *c, const yaml_node_t *node, unsigned kinds,
                           struct bound *number)
{
    struct text text;
    if (!text_compile(c, node, &text)) {
        return false;
    }
    struct tape tape = {0};
    struct error error;
    bool is_number = scan_json(&tape, text, &error) && kinds >> tape.tokens->kind & 1 &&
                     text_trim(text).size == text.size;
    if (is_number) {
        const struct token *token = tape.tokens;
        *number =
            (struct bound){text.data, token->kind == TOKEN_INTEGER ? (long double)token->integer
                                                                   : number_float(&tape, token)};
    } else {
        document_fail(c->document, node, "expected %s, found \"%s\"",
                      kinds & KIND(FLOAT)
                          ? "a number as JSON writes it, within 64 bits if an integer"
                          : "a 64-bit integer",
                      text_show(text).string);
    }
    tape_free(&tape);
    return is_number;
}

static bool compile_bound(const struct compiler *c, const yaml_node_t *node,
                          const struct rule *rule, struct bound *bound)
{
    bool is_count = !rule_takes(rule, TOKEN_INTEGER);
    if (node != NULL &&
        !compile_number(c, node, KIND(INTEGER) | (is_count ? 0 : KIND(FLOAT)), bound)) {
        return false;
    }
    if (is_count && bound->value < 0) {
        return document_fail(c->document, node, "a length cannot be negative");
    }
    return true;
}

static bool compile_bounds(const struct compiler *c, const yaml_node_t *const *details,
                           const struct rule *rule, struct limits *limits)
{
    if (!compile_bound(c, details[KEY_MIN], rule, &limits->min) ||
        !compile_bound(c, details[KEY_MAX], rule, &limits->max)) {
        return false;
    }
    if (limits->min.source && limits->max.source && limits->min.value > limits->max.value) {
        return document_fail(c->document, details[KEY_MAX], "\"max\" is below \"min\"");
    }
    return true;
}

static bool compile_enum_value(const struct compiler *c, const yaml_node_t *node,
                               const struct rule *rule, struct text *value)
{
    if (is_yaml_null(node)) {
        return document_fail(c->document, node,
                             "an enum has no null; write [{type: string, enum: [...]}, null]");
    }
    if (rule_takes(rule, TOKEN_STRING)) {
        return text_compile(c, node, value);
    }
    struct bound number;
    if (!compile_number(c, node, KIND(INTEGER), &number)) {
        return false;
    }
    *value = text_after(text_of(number.source), text_is(text_of(number.source), "-0"));
    return true;
}

static bool compile_enum(struct compiler *c, const yaml_node_t *node, const struct rule *rule,
                         struct limits *limits)
{
    if (!document_count_some(c->document, node, YAML_SEQUENCE_NODE, "value",
                             &limits->value_count) ||
        !count_rules(c, node, limits->value_count)) {
        return false;
    }
    size_t count = limits->value_count;
    struct text *values = document_allocate(c->document, 2 * count, sizeof *values);
    if (values == NULL) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!compile_enum_value(c, document_item(c->document, node, i), rule, &values[i])) {
            return false;
        }
    }
    limits->values = values;
    limits->sorted_values = memcpy(values + count, values, count * sizeof *values);
    qsort(values + count, count, sizeof *values, text_order);
    return true;
}

static bool compile_characters(struct compiler *c, const yaml_node_t *node, struct limits *limits,
                               struct text *source)
{
    if (!text_compile(c, node, source) || !count_rules(c, node, source->size / 16)) {
        return false;
    }
    struct charset *set = document_allocate(c->document, 1, sizeof *set);
    struct code_range *ranges = document_allocate(c->document, source->size, sizeof *ranges);
    if (set == NULL || ranges == NULL) {
        return false;
    }
    const char *fault = charset_parse(set, ranges, *source);
    limits->characters = set;
    return fault == NULL || document_fail(c->document, node, "%s", fault);
}

static void word_values(struct buf *out, const struct rule *rule)
{
    const struct limits *limits = rule->limits;
    const char *quote = rule_takes(rule, TOKEN_STRING) ? "\"" : "";
    size_t count = limits->value_count;
    for (size_t i = 0; i < count && i < MOST_VALUES_NAMED; i++) {
        buf_append_format(out, "%s%s%s%s", list_separator(i, count, " or "), quote,
                          text_show(limits->values[i]).string, quote);
    }
    if (count > MOST_VALUES_NAMED) {
        buf_append_format(out, " or one of %zu more", count - MOST_VALUES_NAMED);
    }
}

static void word_bounds(struct buf *out, const struct rule *rule)
{
    const char *min = rule->limits->min.source;
    const char *max = rule->limits->max.source;
    bool is_number = rule_takes(rule, TOKEN_INTEGER);
    if (min != NULL && max != NULL && !is_number && strcmp(min, max) == 0) {
        buf_append_format(out, " of %s", min);
    } else if (min != NULL && max != NULL) {
        buf_append_format(out, " %s %s to %s", is_number ? "from" : "of", min, max);
    } else if (min != NULL || max != NULL) {
        buf_append_format(out, " of at %s %s", min != NULL ? "least" : "most", min ? min : max);
    } else {
        return;
    }
    if (!is_number) {
        buf_append_string(out, rule_takes(rule, TOKEN_STRING) ? " character" : " item");
        buf_append_string(out, strcmp(max != NULL ? max : min, "1") == 0 ? "" : "s");
    }
}

static bool word_limits(const struct compiler *c, struct rule *rule, struct text characters)
{
    struct buf words = {0};
    if (rule->limits->value_count > 0) {
        word_values(&words, rule);
    } else {
        buf_append_string(&words, rule->expected);
    }
    word_bounds(&words, rule);
    if (characters.data != NULL) {
        buf_append_format(&words, " with only %s", text_show(characters).string);
    }
    rule->expected = document_keep(c->document, &words);
    buf_free(&words);
    return rule->expected != NULL;
}

bool limits_compile(struct compiler *c, const yaml_node_t *const *details, struct rule *rule)
{
    if (!details[KEY_MIN] && !details[KEY_MAX] && !details[KEY_ENUM] && !details[KEY_CHARACTERS]) {
        return true;
    }
    struct limits *limits = document_allocate(c->document, 1, sizeof *limits);
    struct text characters = {0};
    rule->limits = limits;
    rule->sure_kinds = 0;
    return limits != NULL && compile_bounds(c, details, rule, limits) &&
           (details[KEY_ENUM] == NULL || compile_enum(c, details[KEY_ENUM], rule, limits)) &&
           (details[KEY_CHARACTERS] == NULL ||
            compile_characters(c, details[KEY_CHARACTERS], limits, &characters)) &&
           word_limits(c, rule, characters);
}
