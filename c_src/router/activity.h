/* The record that a matching trigger group gives. */
#pragma once

#include "match/hits.h"
#include "router/rules.h"

/* The part that all the groups that match one message share. It starts as zeros, and is reused. */
struct activity {
    struct buf json;
    struct tape tape;
};

void activity_prepare(struct activity *activity, const struct match_input *input);
void activity_free(struct activity *activity);

/* Where a rule's record goes. A path subscription has an empty tag, and none of what follows. */
struct receiver {
    const char *destination;
    struct text tag;
    struct text id;
    struct text additional_data;
};

/* Appends a line, around the shared part. */
void activity_write(struct buf *out, struct text shared, const struct receiver *receiver,
                    int64_t now);
