/* The work of a router's own thread under `run`: it keeps the rules up to date, and answers the
 * control records while no other instance does. */
#pragma once

#include "router/rule_store.h"

/* Loads the rules, and calls `on_ready` once the store is ready. Returns at the stop, or with
 * `once` when what was there at the start is answered. */
bool control_consumer_run(struct rule_store *store, bool once, void (*on_ready)(void *),
                          void *context, struct error *error);
