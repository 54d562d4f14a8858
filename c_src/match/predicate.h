/* What rules speak of. A subject is a place in a record, and a predicate is one value there. Each
 * exists once however many rules name it, so a message's values become predicates by one lookup
 * each, and all later comparing is of addresses. */
#pragma once

#include "base/buf.h"
#include "base/pointers.h"
#include "base/table.h"
#include "json/tape.h"

enum field_kind {
    FIELD_PROPERTY,
    FIELD_ATTRIBUTE,
    FIELD_SERVICE,
    FIELD_TOPIC,
    /* These two are for path subscriptions. */
    FIELD_KEY,
    FIELD_CHANGE,
    FIELD_KIND_COUNT,
};

extern const char *const field_kind_words[FIELD_KIND_COUNT];

/* The prefixes of one size on a subject. Their last bytes spare most lookups. */
struct prefix_size {
    size_t size;
    size_t count;
    uint64_t last_bytes[4];
};

/* A tree for each source, with a level for each key of a property and for a header's name. */
struct subject {
    struct table_key key; /* its parent, and its name */
    enum field_kind source;
    uint64_t serial;
    size_t uses; /* by its children, its predicates and message configs */
    size_t child_count;
    size_t predicate_count;
    struct prefix_size *prefix_sizes;
    size_t prefix_size_count;
    size_t prefix_size_capacity;
};

enum predicate_form {
    PREDICATE_TEXT,
    PREDICATE_BARE, /* a number in one spelling, true, false or null */
    PREDICATE_PREFIX,
};

struct predicate {
    struct table_key key; /* its subject, its form and its text */
    size_t uses;
    /* Where the index goes on for rules whose first predicate this is, or NULL. */
    struct index_node *node;
};

/* Start with predicates_init. */
struct predicates {
    struct subject roots[FIELD_KIND_COUNT];
    struct table subjects;
    struct table predicates;
    uint64_t last_serial;
};

void predicates_init(struct predicates *predicates);
void predicates_free(struct predicates *predicates);

static inline struct subject *subject_parent(const struct subject *subject)
{
    return subject->key.owner;
}

static inline struct subject *predicate_subject(const struct predicate *predicate)
{
    return predicate->key.owner;
}

/* A subject or a predicate that is taken stays until it is released as often. Taking a child stands
 * for taking its parent. These return NULL when memory runs out. */
struct subject *subject_take(struct predicates *predicates, struct subject *parent,
                             struct text name);
void subject_release(struct predicates *predicates, struct subject *subject);
struct predicate *predicate_take(struct predicates *predicates, struct subject *subject,
                                 enum predicate_form form, struct text text);
void predicate_release(struct predicates *predicates, struct predicate *predicate);

/* NULL when no rule goes that way. */
static inline const struct subject *subject_find(const struct predicates *predicates,
                                                 const struct subject *parent, struct text name)
{
    return table_find(&predicates->subjects, (struct table_key){(void *)parent, 0, name});
}

/* Adds the predicates that a value makes true: its own, and those that it starts with. */
void predicates_collect(const struct predicates *predicates, const struct subject *subject,
                        enum predicate_form form, struct text text, struct pointers *found);
void predicates_collect_prefixes(const struct predicates *predicates, const struct subject *subject,
                                 struct text text, struct pointers *found);

/* A scalar as it was received, in the form and the text of its predicate. The text may be in
 * `scratch`.
 */
enum predicate_form predicate_of_value(const struct tape *tape, const struct token *value,
                                       struct buf *scratch, struct text *text);
