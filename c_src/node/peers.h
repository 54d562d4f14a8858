/* The node's connections, each with a thread. Only the main thread calls these functions. */
#pragma once

#include "node/identity.h"

/* Start with the first three fields set. */
struct peers {
    const struct config *config;
    const struct identity *identity;
    int stop_fd;
    struct peer *newest;
    int64_t complained_at_ms;
};

/* Takes over an accepted socket, and closes it if the node can have no more. */
void peers_add(struct peers *peers, int fd);

/* Frees the connections that have ended, and ends handshakes that take too long. */
void peers_tidy(struct peers *peers);

/* Call once `stop_fd` is readable. Waits a bounded time for every connection to finish. */
void peers_close(struct peers *peers);
