/* What it takes to write the records for the rules that matched, copied so that it outlasts them.
 */
#pragma once

#include "router/rules.h"

struct receiver {
    const char *destination;
    /* These are a trigger group's. A path subscription has an empty tag. */
    struct text tag;
    struct text id;
    struct text additional_data;
};

/* Replaces what `receivers` holds. Subscriptions with one destination become one receiver. False
 * when memory runs out. */
bool receivers_copy(struct buf *receivers, const struct pointers *matches);

/* Takes the first off the front of the copy. False when none is left. */
bool receivers_next(struct text *rest, struct receiver *receiver);
