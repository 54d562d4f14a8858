/* The record that a matching trigger group gives. */
#pragma once

#include "match/hits.h"
#include "router/receivers.h"

/* The part that all the groups that match one message share. Start from `{0}`, and reuse it. */
struct activity {
    struct buf json;
    struct tape tape;
};

void activity_prepare(struct activity *activity, const struct match_input *input);

/* Appends a line. */
void activity_write(struct buf *out, const struct activity *activity,
                    const struct receiver *receiver, int64_t now);

/* Gives back what an unusually large message took. */
void activity_trim(struct activity *activity);

void activity_free(struct activity *activity);
