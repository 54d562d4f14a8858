/* Finds the terms that a record makes true. It reads the tape in source order, which the checker
 * leaves as it was received. */
#pragma once

#include "base/record.h"
#include "match/predicate.h"

/* One record on its way through one pipeline. */
struct evidence {
    const struct tape *tape;
    const struct record *record;
    struct text service;
    struct text topic;
};

/* Start from `{0}`, and reuse it. */
struct facts {
    struct pointers terms; /* in address order */
    struct buf scratch;
};

void facts_gather(struct facts *facts, const struct terms *terms, const struct evidence *evidence);

/* Adds the terms of a value at a subject and below it, out of order. */
void facts_add_value(struct facts *facts, const struct terms *terms, const struct subject *subject,
                     const struct tape *tape, const struct token *value);
