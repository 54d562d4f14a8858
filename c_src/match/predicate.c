#include "match/predicate.h"

#include "json/number.h"

#include <stdlib.h>

const char *const source_words[] = {
    [SOURCE_PROPERTY] = "property",   [SOURCE_ATTRIBUTE] = "attribute",
    [SOURCE_SERVICE] = "serviceName", [SOURCE_TOPIC] = "topicName",
    [SOURCE_KEY] = "cm handle",       [SOURCE_CHANGE] = "change"};

void terms_init(struct terms *terms)
{
    *terms = (struct terms){.last_serial = SOURCE_COUNT};
    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        terms->roots[source] = (struct subject){.source = source, .serial = source};
    }
}

void terms_free(struct terms *terms)
{
    size_t index = 0;
    for (struct subject *at = NULL; (at = table_next(&terms->subjects, &index)) != NULL;) {
        free(at->prefix_sizes);
    }
    for (size_t source = 0; source < SOURCE_COUNT; source++) {
        free(terms->roots[source].prefix_sizes);
    }
    table_free(&terms->subjects);
    table_free(&terms->terms);
}

struct subject *subject_take(struct terms *terms, struct subject *parent, struct text name)
{
    struct subject *subject =
        table_obtain(&terms->subjects, (struct table_key){parent, 0, name}, sizeof *subject);
    if (subject != NULL && subject->uses++ == 0) {
        subject->source = parent->source;
        subject->serial = ++terms->last_serial;
        parent->uses++;
        parent->child_count++;
    }
    return subject;
}

void subject_release(struct terms *terms, struct subject *subject)
{
    while (subject_parent(subject) != NULL && --subject->uses == 0) {
        struct subject *parent = subject_parent(subject);
        parent->child_count--;
        free(subject->prefix_sizes);
        table_remove(&terms->subjects, subject);
        subject = parent;
    }
}

static struct prefix_size *find_prefix_size(const struct subject *subject, size_t size)
{
    for (size_t i = 0; i < subject->prefix_size_count; i++) {
        if (subject->prefix_sizes[i].size == size) {
            return &subject->prefix_sizes[i];
        }
    }
    return NULL;
}

static unsigned char last_byte(struct text text)
{
    return text.size > 0 ? (unsigned char)text.data[text.size - 1] : 0;
}

static bool add_prefix(struct subject *subject, struct text prefix)
{
    struct prefix_size *found = find_prefix_size(subject, prefix.size);
    if (found == NULL && subject->prefix_size_count == subject->prefix_size_capacity) {
        /* array_grow would give each subject room for 64, and most have one. */
        size_t capacity = 2 * subject->prefix_size_capacity + 1;
        struct prefix_size *grown = realloc(subject->prefix_sizes, capacity * sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        subject->prefix_sizes = grown;
        subject->prefix_size_capacity = capacity;
    }
    if (found == NULL) {
        found = &subject->prefix_sizes[subject->prefix_size_count++];
        *found = (struct prefix_size){.size = prefix.size};
    }
    found->count++;
    found->last_bytes[last_byte(prefix) / 64] |= UINT64_C(1) << last_byte(prefix) % 64;
    return true;
}

struct term *term_take(struct terms *terms, struct subject *subject, enum term_form form,
                       struct text text)
{
    struct term *term =
        table_obtain(&terms->terms, (struct table_key){subject, form, text}, sizeof *term);
    if (term == NULL || term->uses++ > 0) {
        return term;
    }
    if (form == TERM_PREFIX && !add_prefix(subject, text)) {
        table_remove(&terms->terms, term);
        return NULL;
    }
    subject->uses++;
    subject->term_count++;
    return term;
}

void term_release(struct terms *terms, struct term *term)
{
    struct subject *subject = term_subject(term);
    if (--term->uses > 0) {
        return;
    }
    struct prefix_size *size =
        term->key.number == TERM_PREFIX ? find_prefix_size(subject, term->key.text.size) : NULL;
    if (size != NULL && --size->count == 0) {
        *size = subject->prefix_sizes[--subject->prefix_size_count];
    }
    table_remove(&terms->terms, term);
    subject->term_count--;
    subject_release(terms, subject);
}

static void collect_one(const struct terms *terms, const struct subject *subject,
                        enum term_form form, struct text text, struct pointers *found)
{
    struct term *term = table_find(&terms->terms, (struct table_key){(void *)subject, form, text});
    if (term != NULL) {
        pointers_add(found, term);
    }
}

void terms_collect_prefixes(const struct terms *terms, const struct subject *subject,
                            struct text text, struct pointers *found)
{
    for (size_t i = 0; i < subject->prefix_size_count; i++) {
        const struct prefix_size *at = &subject->prefix_sizes[i];
        struct text start = {text.data, at->size};
        if (at->size <= text.size &&
            (at->last_bytes[last_byte(start) / 64] >> last_byte(start) % 64 & 1)) {
            collect_one(terms, subject, TERM_PREFIX, start, found);
        }
    }
}

void terms_collect(const struct terms *terms, const struct subject *subject, enum term_form form,
                   struct text text, struct pointers *found)
{
    if (subject->term_count > 0) {
        collect_one(terms, subject, form, text, found);
    }
    if (form == TERM_TEXT) {
        terms_collect_prefixes(terms, subject, text, found);
    }
}

/* It goes by the source, since the checker may have turned a time into another kind of token. */
enum term_form term_of_value(const struct tape *tape, const struct token *value,
                             struct buf *scratch, struct text *text)
{
    *text = token_source(tape, value);
    if (text->data[0] == '"') {
        *text = token_text(tape, value);
        return TERM_TEXT;
    }
    if (is_digit(text->data[0]) || text->data[0] == '-') {
        scratch->size = 0;
        number_write_plainly(scratch, *text);
        *text = buf_text(scratch);
    }
    return TERM_BARE;
}
