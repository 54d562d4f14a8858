/* The routers of `loadnorm run`, each with a thread. */
#pragma once

#include "router/control_consumer.h"

struct routers {
    const struct config *config;
    bool once;
    /* One for each of the config's routers. */
    struct router_thread *threads;
};

/* Start with the first two fields set. Free the routers whether or not this succeeds. */
bool routers_make(struct routers *routers, struct error *error);

/* Starts the router's thread unless it runs. A failure is logged, and leaves its book broken. */
struct control_consumer *routers_start(struct routers *routers, const struct router *router);

/* Waits for the threads to end. Returns whether all went well. */
bool routers_join(struct routers *routers);

void routers_free(struct routers *routers);
