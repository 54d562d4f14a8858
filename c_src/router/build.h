/* Takes the predicates and the subjects that a control record names. Each function appends what it
 * took, for the caller to release. Running out of memory sets `failed`. */
#pragma once

#include "match/predicate.h"
#include "router/control.h"

void take_trigger_predicates(struct predicates *predicates, struct control *control,
                             struct pointers *taken);
void take_subscription_predicates(struct predicates *predicates, struct control *control,
                                  struct pointers *taken);

/* The subjects of a message config that can start a match. */
void take_starters(struct predicates *predicates, const struct control *control,
                   struct pointers *taken);
