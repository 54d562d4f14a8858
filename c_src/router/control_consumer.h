/* The work of a router's own thread under `run`: it keeps the rules up to date, and answers the
 * control records while no other instance does. */
#pragma once

#include "router/rule_store.h"

/* Start with the rule store set up, and `once` and the cancellation's `stop` set. */
struct control_consumer {
    struct rule_store book;
    bool once;
    struct cancellation cancellation;
    /* The rules are loaded. Pipelines wait for this or for the book to be broken. */
    atomic_bool is_ready;
};

/* Returns at the stop, or with `once` when what was there at the start is answered. */
bool control_consumer_run(struct control_consumer *board, struct error *error);
