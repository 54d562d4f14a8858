/* Serves one peer after its handshake. Only its thread and its tasks use the socket, so a peer that
 * is slow or dead blocks nobody else. */
#pragma once

#include "beam/node/host.h"

/* Returns when the peer is gone, or when the host's `stop_fd` has become readable and the calls
 * that had reached us by then are answered. */
void session_serve(struct host *host, int fd);
