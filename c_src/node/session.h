/* Serves one peer after its handshake. Its thread alone reads and writes the socket, so a peer that
 * is slow or dead blocks nobody else. */
#pragma once

#include "config/config.h"

/* Returns when the peer is gone, or when `stop_fd` has become readable and the calls that had
 * reached us by then are answered. */
void session_serve(const struct config *config, int fd, int stop_fd);
