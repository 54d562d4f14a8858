#include "match/hits.h"

#include "base/bounds.h"
#include "router/xpath.h"

void facts_add_value(struct facts *facts, const struct terms *terms, const struct subject *subject,
                     const struct tape *tape, const struct token *value)
{
    const struct token *end = value + token_span(value);
    if (value->kind == TOKEN_ARRAY) {
        for (const struct token *item = value + 1; item < end; item += token_span(item)) {
            facts_add_value(facts, terms, subject, tape, item);
        }
    } else if (value->kind == TOKEN_OBJECT) {
        for (const struct token *key = value + 1; subject->child_count > 0 && key < end;
             key += key_span(key)) {
            const struct subject *child = subject_find(terms, subject, token_text(tape, key));
            if (child != NULL && !(key->flags & TOKEN_DUPLICATE)) {
                facts_add_value(facts, terms, child, tape, key + 1);
            }
        }
    } else if (subject->term_count > 0) {
        struct text text;
        enum term_form form = term_of_value(tape, value, &facts->scratch, &text);
        terms_collect(terms, subject, form, text, &facts->terms);
    }
}

static void gather_text(struct facts *facts, const struct terms *terms,
                        const struct subject *subject, struct text text)
{
    if (subject != NULL && subject->term_count > 0 && text.data != NULL) {
        terms_collect(terms, subject, TERM_TEXT, text, &facts->terms);
    }
}

static void gather_headers(struct facts *facts, const struct terms *terms,
                           const struct record *record)
{
    for (size_t i = 0; i < record->header_text_count; i += 2) {
        gather_text(facts, terms,
                    subject_find(terms, &terms->roots[SOURCE_ATTRIBUTE], record->headers[i]),
                    record->headers[i + 1]);
    }
}

static void gather_edit(struct facts *facts, const struct terms *terms, const struct tape *tape,
                        const struct token *edit)
{
    static const char *const sweeping[] = {"delete", "remove", "replace"};
    const struct subject *change = &terms->roots[SOURCE_CHANGE];
    const struct token *target = tape_find_received(tape, edit, text_of("target"));
    const struct token *operation = tape_find_received(tape, edit, text_of("operation"));
    if (target == NULL || target->kind != TOKEN_STRING) {
        return;
    }
    xpath_make_plain(&facts->scratch, token_text(tape, target));
    struct text plain = buf_text(&facts->scratch);
    if (operation != NULL && operation->kind == TOKEN_STRING &&
        text_index(token_text(tape, operation), sweeping, COUNT_OF(sweeping)) <
            COUNT_OF(sweeping)) {
        terms_collect(terms, change, TERM_TEXT, plain, &facts->terms);
    } else {
        terms_collect_prefixes(terms, change, plain, &facts->terms);
    }
}

/* Of an ONAP CM change notification. */
static void gather_changes(struct facts *facts, const struct terms *terms, const struct tape *tape)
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
        gather_edit(facts, terms, tape, at);
    }
}

void facts_gather(struct facts *facts, const struct terms *terms, const struct evidence *evidence)
{
    const struct subject *roots = terms->roots;
    facts->terms.count = 0;
    facts_add_value(facts, terms, &roots[SOURCE_PROPERTY], evidence->tape, evidence->tape->tokens);
    gather_headers(facts, terms, evidence->record);
    gather_text(facts, terms, &roots[SOURCE_SERVICE], evidence->service);
    gather_text(facts, terms, &roots[SOURCE_TOPIC], evidence->topic);
    gather_text(facts, terms, &roots[SOURCE_KEY], evidence->record->key);
    if (roots[SOURCE_CHANGE].term_count > 0) {
        gather_changes(facts, terms, evidence->tape);
    }
    pointers_sort(&facts->terms, address_order);
}
