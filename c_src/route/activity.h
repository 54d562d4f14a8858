/* The record that a matching trigger group gives. */
#pragma once

#include "route/facts.h"
#include "route/rules.h"

/* The part that all the groups that match one message share. Start from `{0}`, and reuse it. */
struct activity {
    struct buf json;
    struct tape tape;
};

void activity_prepare(struct activity *activity, const struct evidence *evidence);

/* Appends a line. */
void activity_write(struct buf *out, const struct activity *activity, const struct route *route,
                    int64_t now);

void activity_free(struct activity *activity);
