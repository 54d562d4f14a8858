/* Listening sockets, on IPv4. */
#pragma once

#include "base/error.h"

#include <arpa/inet.h>

struct listener {
    int fd; /* non-blocking */
    uint16_t port;
    char address[INET_ADDRSTRLEN + sizeof ":65535"];
};

bool host_resolve(const char *host, struct in_addr *address, struct error *error);

/* Port 0 is any free one. After a failure the descriptor is -1. */
bool listener_open(struct listener *listener, struct in_addr host, uint16_t port,
                   struct error *error);
