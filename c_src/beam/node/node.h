/* `loadnorm node`: a hidden Erlang node that answers calls to the name `loadnorm`. */
#pragma once

#include "metrics/registry.h"

struct node_options {
    const char *name;
    /* Also stop when standard input closes or has data, so as never to outlive a parent VM. */
    bool supervised;
};

/* Serves the config that the registry are for, until it is told to stop, then finishes the calls in
 * hand. */
bool node_serve(const struct registry *registry, struct node_options options, struct error *error);
