/* What rules speak of. A subject is a place in a record, and a term is one value there. Each exists
 * once however many rules name it, so a message's values become terms by one lookup each, and all
 * later comparing is of addresses. */
#pragma once

#include "base/buf.h"
#include "base/pointers.h"
#include "base/table.h"
#include "json/tape.h"

enum source {
    SOURCE_PROPERTY,
    SOURCE_ATTRIBUTE,
    SOURCE_SERVICE,
    SOURCE_TOPIC,
    /* These two are for path subscriptions. */
    SOURCE_KEY,
    SOURCE_CHANGE,
    SOURCE_COUNT,
};

extern const char *const source_words[SOURCE_COUNT];

/* The prefixes of one size on a subject. Their last bytes spare most lookups. */
struct prefix_size {
    size_t size;
    size_t count;
    uint64_t last_bytes[4];
};

/* A tree for each source, with a level for each key of a property and for a header's name. */
struct subject {
    struct table_key key; /* its parent, and its name */
    enum source source;
    uint64_t serial;
    size_t uses; /* by its children, its terms and message configs */
    size_t child_count;
    size_t term_count;
    struct prefix_size *prefix_sizes;
    size_t prefix_size_count;
    size_t prefix_size_capacity;
};

enum term_form {
    TERM_TEXT,
    TERM_BARE, /* a number in one spelling, true, false or null */
    TERM_PREFIX,
};

struct term {
    struct table_key key; /* its subject, its form and its text */
    size_t uses;
    /* Where the index goes on for rules whose first term this is, or NULL. */
    struct junction *junction;
};

/* Start with terms_init. */
struct terms {
    struct subject roots[SOURCE_COUNT];
    struct table subjects;
    struct table terms;
    uint64_t last_serial;
};

void terms_init(struct terms *terms);
void terms_free(struct terms *terms);

static inline struct subject *subject_parent(const struct subject *subject)
{
    return subject->key.owner;
}

static inline struct subject *term_subject(const struct term *term)
{
    return term->key.owner;
}

/* A subject or a term that is taken stays until it is released as often. Taking a child stands for
 * taking its parent. These return NULL when memory runs out. */
struct subject *subject_take(struct terms *terms, struct subject *parent, struct text name);
void subject_release(struct terms *terms, struct subject *subject);
struct term *term_take(struct terms *terms, struct subject *subject, enum term_form form,
                       struct text text);
void term_release(struct terms *terms, struct term *term);

/* NULL when no rule goes that way. */
static inline const struct subject *subject_find(const struct terms *terms,
                                                 const struct subject *parent, struct text name)
{
    return table_find(&terms->subjects, (struct table_key){(void *)parent, 0, name});
}

/* Adds the terms that a value makes true: its own, and those that it starts with. */
void terms_collect(const struct terms *terms, const struct subject *subject, enum term_form form,
                   struct text text, struct pointers *found);
void terms_collect_prefixes(const struct terms *terms, const struct subject *subject,
                            struct text text, struct pointers *found);

/* A scalar as it was received, in the form and the text of its term. The text may be in `scratch`.
 */
enum term_form term_of_value(const struct tape *tape, const struct token *value,
                             struct buf *scratch, struct text *text);
