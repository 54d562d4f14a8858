/* Acquires the predicates and the fields that a control record names. Each function appends them to
 * `acquired`, for the caller to release. Running out of memory sets `failed`. */
#pragma once

#include "match/predicate.h"
#include "router/control.h"

void acquire_trigger_predicates(struct predicates *predicates, struct control *control,
                                struct pointers *acquired);
void acquire_subscription_predicates(struct predicates *predicates, struct control *control,
                                     struct pointers *acquired);

/* The fields of a message config that can start a match. */
void acquire_activity_triggers(struct predicates *predicates, const struct control *control,
                               struct pointers *acquired);
