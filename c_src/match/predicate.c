#include "match/predicate.h"

#include "json/number.h"

#include <stdlib.h>

const char *const field_kind_words[] = {
    [FIELD_PROPERTY] = "property", [FIELD_ATTRIBUTE] = "attribute", [FIELD_SERVICE] = "serviceName",
    [FIELD_TOPIC] = "topicName",   [FIELD_KEY] = "cm handle",       [FIELD_CHANGE] = "change"};

void predicates_init(struct predicates *predicates)
{
    *predicates = (struct predicates){.last_serial = FIELD_KIND_COUNT};
    for (enum field_kind kind = 0; kind < FIELD_KIND_COUNT; kind++) {
        predicates->roots[kind] = (struct match_field){.kind = kind, .serial = kind};
    }
}

void predicates_free(struct predicates *predicates)
{
    size_t index = 0;
    for (struct match_field *at = NULL; (at = table_next(&predicates->fields, &index)) != NULL;) {
        free(at->prefix_sizes);
    }
    for (size_t kind = 0; kind < FIELD_KIND_COUNT; kind++) {
        free(predicates->roots[kind].prefix_sizes);
    }
    table_free(&predicates->fields);
    table_free(&predicates->table);
}

struct match_field *field_acquire(struct predicates *predicates, struct match_field *parent,
                                  struct text name)
{
    struct match_field *field =
        table_obtain(&predicates->fields, (struct table_key){parent, 0, name}, sizeof *field);
    if (field != NULL && field->uses++ == 0) {
        field->kind = parent->kind;
        field->serial = ++predicates->last_serial;
        parent->uses++;
        parent->child_count++;
    }
    return field;
}

void field_release(struct predicates *predicates, struct match_field *field)
{
    while (field_parent(field) != NULL && --field->uses == 0) {
        struct match_field *parent = field_parent(field);
        parent->child_count--;
        free(field->prefix_sizes);
        table_remove(&predicates->fields, field);
        field = parent;
    }
}

static struct prefix_size *find_prefix_size(const struct match_field *field, size_t size)
{
    for (size_t i = 0; i < field->prefix_size_count; i++) {
        if (field->prefix_sizes[i].size == size) {
            return &field->prefix_sizes[i];
        }
    }
    return NULL;
}

static unsigned char last_byte(struct text text)
{
    return text.size > 0 ? (unsigned char)text.data[text.size - 1] : 0;
}

static bool add_prefix(struct match_field *field, struct text prefix)
{
    struct prefix_size *found = find_prefix_size(field, prefix.size);
    if (found == NULL && field->prefix_size_count == field->prefix_size_capacity) {
        /* array_grow would give each field room for 64, and most have one. */
        size_t capacity = 2 * field->prefix_size_capacity + 1;
        struct prefix_size *grown = realloc(field->prefix_sizes, capacity * sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        field->prefix_sizes = grown;
        field->prefix_size_capacity = capacity;
    }
    if (found == NULL) {
        found = &field->prefix_sizes[field->prefix_size_count++];
        *found = (struct prefix_size){.size = prefix.size};
    }
    found->count++;
    found->last_bytes[last_byte(prefix) / 64] |= UINT64_C(1) << last_byte(prefix) % 64;
    return true;
}

struct predicate *predicate_acquire(struct predicates *predicates, struct match_field *field,
                                    enum predicate_form form, struct text text)
{
    struct predicate *predicate =
        table_obtain(&predicates->table, (struct table_key){field, form, text}, sizeof *predicate);
    if (predicate == NULL || predicate->uses++ > 0) {
        return predicate;
    }
    if (form == PREDICATE_PREFIX && !add_prefix(field, text)) {
        table_remove(&predicates->table, predicate);
        return NULL;
    }
    field->uses++;
    field->predicate_count++;
    return predicate;
}

void predicate_release(struct predicates *predicates, struct predicate *predicate)
{
    struct match_field *field = predicate_field(predicate);
    if (--predicate->uses > 0) {
        return;
    }
    struct prefix_size *size = predicate->key.number == PREDICATE_PREFIX
                                   ? find_prefix_size(field, predicate->key.text.size)
                                   : NULL;
    if (size != NULL && --size->count == 0) {
        *size = field->prefix_sizes[--field->prefix_size_count];
    }
    table_remove(&predicates->table, predicate);
    field->predicate_count--;
    field_release(predicates, field);
}

static void collect_one(const struct predicates *predicates, const struct match_field *field,
                        enum predicate_form form, struct text text, struct pointers *found)
{
    struct predicate *predicate =
        table_find(&predicates->table, (struct table_key){(void *)field, form, text});
    if (predicate != NULL) {
        pointers_add(found, predicate);
    }
}

void predicates_collect_prefixes(const struct predicates *predicates,
                                 const struct match_field *field, struct text text,
                                 struct pointers *found)
{
    for (size_t i = 0; i < field->prefix_size_count; i++) {
        const struct prefix_size *at = &field->prefix_sizes[i];
        struct text start = {text.data, at->size};
        if (at->size <= text.size &&
            (at->last_bytes[last_byte(start) / 64] >> last_byte(start) % 64 & 1)) {
            collect_one(predicates, field, PREDICATE_PREFIX, start, found);
        }
    }
}

void predicates_collect(const struct predicates *predicates, const struct match_field *field,
                        enum predicate_form form, struct text text, struct pointers *found)
{
    if (field->predicate_count > 0) {
        collect_one(predicates, field, form, text, found);
    }
    if (form == PREDICATE_TEXT) {
        predicates_collect_prefixes(predicates, field, text, found);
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
