/* Finds the rules that a record's hits may satisfy, in time that does not depend on how many
 * rules there are.
 *
 * It is a tree whose edges are predicates. A rule has a path for each way to choose one predicate
 * from each of its conditions, and a leaf at the end of each path. So rules that share a condition
 * share an edge, and are told apart further down. */
#pragma once

#include "base/arena.h"
#include "match/predicate.h"

enum {
    MAX_CONDITIONS = 64
};

/* Any one of its predicates satisfies it. They are of one field, and in address order. */
struct condition {
    struct match_field *field;
    void *const *predicates;
    size_t predicate_count;
};

/* A rule as the index knows it. */
struct index_entry {
    void *owner;
    const struct condition *conditions;
    size_t condition_count;
    struct leaf *leaves;
    size_t leaf_count;
    /* Some conditions are not on its paths, which would have been too many. */
    bool is_partial;
};

/* The conditions are in the order of their fields' serials. */
static inline struct index_entry index_entry_of(void *owner, const struct condition *conditions,
                                                size_t count)
{
    return (struct index_entry){.owner = owner, .conditions = conditions, .condition_count = count};
}

/* Start from `{0}`. */
struct index {
    struct table nodes;
};

/* The entry's leaves live in `arena`. False when memory runs out. */
bool index_add(struct index *index, struct index_entry *entry, struct arena *arena);
void index_remove(struct index *index, struct index_entry *entry);

/* Adds the owner of each entry that the hits reach, perhaps more than once. The hits are
 * predicates, in address order. */
void index_search(const struct index *index, const struct pointers *hits, struct pointers *owners);

void index_free(struct index *index);
