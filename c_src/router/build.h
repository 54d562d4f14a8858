/* Takes the terms and the subjects that a control record names. Each function appends what it took,
 * for the caller to release. Running out of memory sets `failed`. */
#pragma once

#include "match/predicate.h"
#include "router/control.h"

void take_trigger_terms(struct terms *terms, struct control *control, struct pointers *taken);
void take_subscription_terms(struct terms *terms, struct control *control, struct pointers *taken);

/* The subjects of a message config that can start a match. */
void take_starters(struct terms *terms, const struct control *control, struct pointers *taken);
