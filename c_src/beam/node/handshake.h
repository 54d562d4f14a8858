/* The distribution handshake, by ei, on a socket that has been accepted already. */
#pragma once

#include "base/text.h"
#include "beam/node/identity.h"

/* Blocks until the peer has proved that it has the cookie, has failed to, or the socket is shut
 * down. `peer` is the name that it gave, or empty. The socket stays open either way. */
bool handshake_accept(const struct identity *identity, int fd, struct shown *peer);
