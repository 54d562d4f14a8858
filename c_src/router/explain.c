/* Says why a rule did not match. */
#include "router/matcher.h"

#include <stdlib.h>

enum {
    MOST_TERMS_NAMED = 5
};

static void write_subject(struct buf *out, const struct subject *subject)
{
    const struct subject *parent = subject_parent(subject);
    if (parent == NULL) {
        buf_append_string(out, source_words[subject->source]);
        return;
    }
    write_subject(out, parent);
    buf_append_format(out, "%s%s", subject_parent(parent) == NULL ? " " : ".",
                      text_show(subject->key.text).string);
}

static int spelling_order(const void *left, const void *right)
{
    const struct term *a = *(struct term *const *)left;
    const struct term *b = *(struct term *const *)right;
    int order = text_order(&a->key.text, &b->key.text);
    return order != 0 ? order : (int)a->key.number - (int)b->key.number;
}

static void write_term(struct buf *out, const struct term *term)
{
    struct shown text = text_show(term->key.text);
    if (term_subject(term)->source == SOURCE_CHANGE) {
        struct text path = {term->key.text.data, term->key.text.size - (term->key.text.size > 0)};
        buf_append_format(out, "at or below /%s", text_show(path).string);
    } else if (term->key.number == TERM_BARE) {
        buf_append_string(out, text.string);
    } else {
        buf_append_format(out, "%s\"%s\"",
                          term->key.number == TERM_PREFIX ? "anything starting with " : "",
                          text.string);
    }
}

static void write_condition(struct buf *out, const struct condition *condition)
{
    struct pointers named = {0};
    for (size_t i = 0; i < condition->term_count; i++) {
        struct term *term = condition->terms[i];
        /* The paths above a subscription's own are implied. */
        if (condition->subject->source != SOURCE_CHANGE || term->key.number == TERM_PREFIX) {
            pointers_add(&named, term);
        }
    }
    pointers_sort(&named, spelling_order);
    buf_append_string(out, "expected ");
    write_subject(out, condition->subject);
    for (size_t i = 0; i < named.count && i < MOST_TERMS_NAMED; i++) {
        buf_append_string(out, i == 0 ? " to be " : list_separator(i, named.count, " or "));
        write_term(out, named.items[i]);
    }
    if (named.count > MOST_TERMS_NAMED) {
        buf_append_format(out, " or one of %zu more", named.count - MOST_TERMS_NAMED);
    }
    out->failed |= named.failed;
    pointers_free(&named);
}

void matcher_explain(const struct matcher *matcher, const struct route *route, struct buf *out)
{
    if (route->is_dormant) {
        buf_append_string(out, "the config now forbids its topic");
        return;
    }
    if (!matcher_allows(matcher, route)) {
        buf_append_string(out, matcher->gate->is_on
                                   ? "the message config lets none of its triggers start a match"
                                   : "the message config has this service's topic switched off");
        return;
    }
    for (size_t i = 0; i < route->listing.condition_count; i++) {
        if (!matcher_satisfies(matcher, &route->listing.conditions[i])) {
            write_condition(out, &route->listing.conditions[i]);
            return;
        }
    }
    buf_append_string(out, "each condition holds, but not on the same element of an array");
}
