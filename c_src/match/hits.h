/* Finds a record's hits: the predicates that it makes true. It reads the tape in source order,
 * which the checker leaves as it was received. */
#pragma once

#include "base/record.h"
#include "match/predicate.h"

/* One record on its way through one pipeline. */
struct match_input {
    const struct tape *tape;
    const struct record *record;
    struct text service;
    struct text topic;
};

/* Start from `{0}`, and reuse it. */
struct hits {
    struct pointers predicates; /* in address order */
    struct buf scratch;
};

void hits_collect(struct hits *hits, const struct predicates *predicates,
                  const struct match_input *input);

/* Appends the hits of a field's value and of all that is inside it, without sorting them. */
void hits_add_value(struct hits *hits, const struct predicates *predicates,
                    const struct match_field *field, const struct tape *tape,
                    const struct token *value);
