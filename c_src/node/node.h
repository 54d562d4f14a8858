/* `loadnorm node`: a hidden Erlang node that answers calls to the name `loadnorm`. */
#pragma once

#include "config/config.h"

struct node_options {
    const char *name;
    /* Also stop when standard input closes or has data, so as never to outlive a parent VM. */
    bool supervised;
};

/* Serves until it is told to stop, then finishes the calls in hand. */
bool node_serve(const struct config *config, struct node_options options, struct problem *problem);
