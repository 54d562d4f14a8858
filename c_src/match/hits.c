#include "match/hits.h"

#include "base/bounds.h"
#include "match/xpath.h"

void hits_add_value(struct hits *hits, const struct predicates *predicates,
                    const struct match_field *field, const struct tape *tape,
                    const struct token *value)
{
    const struct token *end = value + token_span(value);
    if (value->kind == TOKEN_ARRAY) {
        for (const struct token *item = value + 1; item < end; item += token_span(item)) {
            hits_add_value(hits, predicates, field, tape, item);
        }
    } else if (value->kind == TOKEN_OBJECT) {
        for (const struct token *key = value + 1; field->child_count > 0 && key < end;
             key += key_span(key)) {
            const struct match_field *child = field_find(predicates, field, token_text(tape, key));
            if (child != NULL && !(key->flags & TOKEN_DUPLICATE)) {
                hits_add_value(hits, predicates, child, tape, key + 1);
            }
        }
    } else if (field->predicate_count > 0) {
        struct text text;
        enum predicate_form form = predicate_of_value(tape, value, &hits->scratch, &text);
        predicates_collect(predicates, field, form, text, &hits->predicates);
    }
}

static void collect_text(struct hits *hits, const struct predicates *predicates,
                         const struct match_field *field, struct text text)
{
    if (field != NULL && field->predicate_count > 0 && text.data != NULL) {
        predicates_collect(predicates, field, PREDICATE_TEXT, text, &hits->predicates);
    }
}

static void collect_headers(struct hits *hits, const struct predicates *predicates,
                            const struct record *record)
{
    for (size_t i = 0; i < record->header_text_count; i += 2) {
        collect_text(
            hits, predicates,
            field_find(predicates, &predicates->roots[FIELD_ATTRIBUTE], record->headers[i]),
            record->headers[i + 1]);
    }
}

static void collect_edit(struct hits *hits, const struct predicates *predicates,
                         const struct tape *tape, const struct token *edit)
{
    static const char *const subtree_operations[] = {"delete", "remove", "replace"};
    const struct match_field *change = &predicates->roots[FIELD_CHANGE];
    const struct token *target = tape_find_received(tape, edit, text_of("target"));
    const struct token *operation = tape_find_received(tape, edit, text_of("operation"));
    if (target == NULL || target->kind != TOKEN_STRING) {
        return;
    }
    xpath_make_plain(&hits->scratch, token_text(tape, target));
    struct text plain = buf_text(&hits->scratch);
    if (operation != NULL && operation->kind == TOKEN_STRING &&
        text_index(token_text(tape, operation), subtree_operations, COUNT_OF(subtree_operations)) <
            COUNT_OF(subtree_operations)) {
        predicates_collect(predicates, change, PREDICATE_TEXT, plain, &hits->predicates);
    } else {
        predicates_collect_prefixes(predicates, change, plain, &hits->predicates);
    }
}

/* Of an ONAP CM change notification. */
static void collect_changes(struct hits *hits, const struct predicates *predicates,
                            const struct tape *tape)
{
    static const char *const keys[] = {"data", "push-change-update", "datastore-changes",
                                       "ietf-yang-patch:yang-patch", "edit"};
    const struct token *edits = tape->tokens;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        edits = tape_find_received(tape, edits, text_of(keys[i]));
    }
    if (edits == NULL || edits->kind != TOKEN_ARRAY) {
        return;
    }
    for (const struct token *at = edits + 1; at < edits + edits->span; at += token_span(at)) {
        collect_edit(hits, predicates, tape, at);
    }
}

void hits_collect(struct hits *hits, const struct predicates *predicates,
                  const struct match_input *input)
{
    const struct match_field *roots = predicates->roots;
    hits->predicates.count = 0;
    hits_add_value(hits, predicates, &roots[FIELD_PROPERTY], input->tape, input->tape->tokens);
    collect_headers(hits, predicates, input->record);
    collect_text(hits, predicates, &roots[FIELD_SERVICE], input->service);
    collect_text(hits, predicates, &roots[FIELD_TOPIC], input->topic);
    collect_text(hits, predicates, &roots[FIELD_KEY], input->record->key);
    if (roots[FIELD_CHANGE].predicate_count > 0) {
        collect_changes(hits, predicates, input->tape);
    }
    pointers_sort(&hits->predicates, address_order);
}
