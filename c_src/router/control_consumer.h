/* The work of a router's own thread under `run`: it keeps the rules up to date, and answers the
 * control records while no other instance does. */
#pragma once

#include "router/rule_store.h"

/* Start with the rulebook set up, and `once` and the patience's `stop` set. */
struct switchboard {
    struct rulebook book;
    bool once;
    struct patience patience;
    /* The rules are loaded. Pipelines wait for this or for the book to be broken. */
    atomic_bool is_ready;
};

/* Returns at the stop, or with `once` when what was there at the start is answered. */
bool switchboard_run(struct switchboard *board, struct error *error);
