#include "match/predicate.h"

#include "json/number.h"

#include <stdlib.h>

const char *const field_kind_words[] = {
    [FIELD_PROPERTY] = "property", [FIELD_ATTRIBUTE] = "attribute", [FIELD_SERVICE] = "serviceName",
    [FIELD_TOPIC] = "topicName",   [FIELD_KEY] = "cm handle",       [FIELD_CHANGE] = "change"};

void predicates_init(struct predicates *predicates)
{
    *predicates = (struct predicates){.last_serial = FIELD_KIND_COUNT};
    for (enum field_kind source = 0; source < FIELD_KIND_COUNT; source++) {
        predicates->roots[source] = (struct subject){.source = source, .serial = source};
    }
}

void predicates_free(struct predicates *predicates)
{
    size_t index = 0;
    for (struct subject *at = NULL; (at = table_next(&predicates->subjects, &index)) != NULL;) {
        free(at->prefix_sizes);
    }
    for (size_t source = 0; source < FIELD_KIND_COUNT; source++) {
        free(predicates->roots[source].prefix_sizes);
    }
    table_free(&predicates->subjects);
    table_free(&predicates->predicates);
}

struct subject *subject_take(struct predicates *predicates, struct subject *parent,
                             struct text name)
{
    struct subject *subject =
        table_obtain(&predicates->subjects, (struct table_key){parent, 0, name}, sizeof *subject);
    if (subject != NULL && subject->uses++ == 0) {
        subject->source = parent->source;
        subject->serial = ++predicates->last_serial;
        parent->uses++;
        parent->child_count++;
    }
    return subject;
}

void subject_release(struct predicates *predicates, struct subject *subject)
{
    while (subject_parent(subject) != NULL && --subject->uses == 0) {
        struct subject *parent = subject_parent(subject);
        parent->child_count--;
        free(subject->prefix_sizes);
        table_remove(&predicates->subjects, subject);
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

struct predicate *predicate_take(struct predicates *predicates, struct subject *subject,
                                 enum predicate_form form, struct text text)
{
    struct predicate *predicate = table_obtain(
        &predicates->predicates, (struct table_key){subject, form, text}, sizeof *predicate);
    if (predicate == NULL || predicate->uses++ > 0) {
        return predicate;
    }
    if (form == PREDICATE_PREFIX && !add_prefix(subject, text)) {
        table_remove(&predicates->predicates, predicate);
        return NULL;
    }
    subject->uses++;
    subject->predicate_count++;
    return predicate;
}

void predicate_release(struct predicates *predicates, struct predicate *predicate)
{
    struct subject *subject = predicate_subject(predicate);
    if (--predicate->uses > 0) {
        return;
    }
    struct prefix_size *size = predicate->key.number == PREDICATE_PREFIX
                                   ? find_prefix_size(subject, predicate->key.text.size)
                                   : NULL;
    if (size != NULL && --size->count == 0) {
        *size = subject->prefix_sizes[--subject->prefix_size_count];
    }
    table_remove(&predicates->predicates, predicate);
    subject->predicate_count--;
    subject_release(predicates, subject);
}

static void collect_one(const struct predicates *predicates, const struct subject *subject,
                        enum predicate_form form, struct text text, struct pointers *found)
{
    struct predicate *predicate =
        table_find(&predicates->predicates, (struct table_key){(void *)subject, form, text});
    if (predicate != NULL) {
        pointers_add(found, predicate);
    }
}

void predicates_collect_prefixes(const struct predicates *predicates, const struct subject *subject,
                                 struct text text, struct pointers *found)
{
    for (size_t i = 0; i < subject->prefix_size_count; i++) {
        const struct prefix_size *at = &subject->prefix_sizes[i];
        struct text start = {text.data, at->size};
        if (at->size <= text.size &&
            (at->last_bytes[last_byte(start) / 64] >> last_byte(start) % 64 & 1)) {
            collect_one(predicates, subject, PREDICATE_PREFIX, start, found);
        }
    }
}

void predicates_collect(const struct predicates *predicates, const struct subject *subject,
                        enum predicate_form form, struct text text, struct pointers *found)
{
    if (subject->predicate_count > 0) {
        collect_one(predicates, subject, form, text, found);
    }
    if (form == PREDICATE_TEXT) {
        predicates_collect_prefixes(predicates, subject, text, found);
    }
}

/* It goes by the source, since the checker may have turned a time into another kind of token. */
enum predicate_form predicate_of_value(const struct tape *tape, const struct token *value,
                                       struct buf *scratch, struct text *text)
{
    *text = token_source(tape, value);
    if (text->data[0] == '"') {
        *text = token_text(tape, value);
        return PREDICATE_TEXT;
    }
    if (is_digit(text->data[0]) || text->data[0] == '-') {
        scratch->size = 0;
        number_write_plainly(scratch, *text);
        *text = buf_text(scratch);
    }
    return PREDICATE_BARE;
}
