/* Finds the rules that a set of terms may satisfy, in time that does not depend on how many rules
 * there are.
 *
 * It is a tree whose edges are terms. A rule hangs at the end of a path that has one term from each
 * of its conditions, once for each way to choose them. So rules that share a condition share an
 * edge, and are told apart further down. */
#pragma once

#include "base/arena.h"
#include "match/predicate.h"

enum {
    MAX_CONDITIONS = 64
};

/* Any one of its terms satisfies it. They are of one subject, and in address order. */
struct condition {
    struct subject *subject;
    void *const *terms;
    size_t term_count;
};

/* A rule as the index knows it. Set `owner` and the conditions, which are in the order of their
 * subjects' serials. */
struct listing {
    void *owner;
    const struct condition *conditions;
    size_t condition_count;
    struct hook *hooks;
    size_t hook_count;
    /* Some conditions are not on its paths, which would have been too many. */
    bool is_partial;
};

/* Start from `{0}`. */
struct index {
    struct table junctions;
};

/* The listing's hooks live in `arena`. False when memory runs out. */
bool index_add(struct index *index, struct listing *listing, struct arena *arena);
void index_remove(struct index *index, struct listing *listing);

/* Adds the owner of each listing that the facts reach, perhaps more than once. The facts are terms,
 * in address order. */
void index_search(const struct index *index, const struct pointers *facts, struct pointers *owners);

void index_free(struct index *index);
