/* The node's connections, each with a thread. Only the main thread calls these functions. */
#pragma once

#include "beam/node/host.h"
#include "os/log.h"

struct peers {
    struct host *host;
    struct peer *newest;
    /* Anyone who can reach the port can cause a complaint. */
    struct rate_limit complaints;
};

static inline struct peers peers_make(struct host *host)
{
    return (struct peers){.host = host};
}

/* Takes over an accepted socket, and closes it if the node can have no more. */
void peers_add(struct peers *peers, int fd);

/* Frees the connections that have ended, and ends handshakes that take too long. */
void peers_tidy(struct peers *peers);

/* Call once the host's `stop_fd` is readable. Waits a bounded time for every connection to finish.
 */
void peers_close(struct peers *peers);
