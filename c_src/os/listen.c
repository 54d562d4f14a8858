#include "os/listen.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

bool host_resolve(const char *host, struct in_addr *address, struct error *error)
{
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, NULL, &hints, &found);
    if (failure != 0) {
        error_fail(error, "cannot find an IPv4 address for %s: %s", host, gai_strerror(failure));
        return false;
    }
    struct sockaddr_in first;
    memcpy(&first, found->ai_addr, sizeof first);
    *address = first.sin_addr;
    freeaddrinfo(found);
    return true;
}

static void describe(struct listener *listener, const struct sockaddr_in *address)
{
    char host[INET_ADDRSTRLEN] = "";
    (void)inet_ntop(AF_INET, &address->sin_addr, host, sizeof host); /* it has room for any */
    listener->port = ntohs(address->sin_port);
    (void)snprintf(listener->address, sizeof listener->address, "%s:%u", host, listener->port);
}

bool listener_open(struct listener *listener, struct in_addr host, uint16_t port,
                   struct error *error)
{
    const int on = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = host};
    socklen_t size = sizeof address;
    describe(listener, &address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
        listen(fd, SOMAXCONN) != 0 || getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        error_from_errno(error, "listen on", listener->address);
        if (fd >= 0) {
            (void)close(fd);
        }
        listener->fd = -1;
        return false;
    }
    describe(listener, &address);
    listener->fd = fd;
    return true;
}
