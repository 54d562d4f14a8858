#include "node/node.h"

#include "node/epmd.h"
#include "node/log.h"
#include "node/peers.h"
#include "node/stop.h"

#include <arpa/inet.h>
#include <ei.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CHORE_INTERVAL_MS = 250,
    ACCEPT_PAUSE_MS = 50
};

struct node {
    struct identity identity;
    struct registration registration;
    struct peers peers;
    int listener;
    int parent_fd; /* or -1 */
    char address[INET_ADDRSTRLEN + sizeof ":65535"];
};

static void spell_address(struct node *node, const struct sockaddr_in *address)
{
    char host[INET_ADDRSTRLEN] = "";
    (void)inet_ntop(AF_INET, &address->sin_addr, host, sizeof host); /* it has room for any */
    (void)snprintf(node->address, sizeof node->address, "%s:%u", host, ntohs(address->sin_port));
}

static bool start_listening(struct node *node, uint16_t port, struct problem *problem)
{
    const int on = 1;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = node->identity.address};
    socklen_t size = sizeof address;
    spell_address(node, &address);
    int fd = node->listener = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
        listen(fd, SOMAXCONN) != 0 || getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        problem_from_errno(problem, "listen on", node->address);
        return false;
    }
    spell_address(node, &address);
    node->registration.port = ntohs(address.sin_port);
    return true;
}

static void accept_peer(struct node *node)
{
    int fd = accept(node->listener, NULL, NULL);
    if (fd < 0) {
        /* Out of descriptors, the listener stays readable, and trying at once would spin. */
        (void)poll(NULL, 0, errno == EMFILE || errno == ENFILE ? ACCEPT_PAUSE_MS : 0);
    } else if (fcntl(fd, F_SETFL, 0) == 0) { /* some systems pass on the listener's O_NONBLOCK */
        peers_add(&node->peers, fd);
    } else {
        (void)close(fd);
    }
}

static bool run_until_stop(struct node *node, struct problem *problem)
{
    enum {
        STOP,
        PARENT,
        EPMD,
        LISTENER,
        WATCHED_COUNT
    };
    for (;;) {
        struct pollfd watched[WATCHED_COUNT] = {
            [STOP] = {.fd = node->peers.stop_fd, .events = POLLIN},
            [PARENT] = {.fd = node->parent_fd, .events = POLLIN},
            [EPMD] = {.fd = node->registration.fd, .events = POLLIN},
            [LISTENER] = {.fd = node->listener, .events = POLLIN},
        };
        if (poll(watched, WATCHED_COUNT, CHORE_INTERVAL_MS) < 0 && errno != EINTR) {
            problem_from_errno(problem, "wait for", "connections");
            return false;
        }
        if (watched[STOP].revents != 0 || watched[PARENT].revents != 0) {
            return true;
        }
        if (watched[EPMD].revents != 0) {
            epmd_notice(&node->registration);
        }
        epmd_maintain(&node->registration);
        peers_tidy(&node->peers);
        if (watched[LISTENER].revents != 0) {
            accept_peer(node);
        }
    }
}

static bool start(struct node *node, const char *name, struct problem *problem)
{
    const struct node_settings *settings = &node->peers.config->node;
    errno = ei_init();
    if (errno != 0) {
        problem_from_errno(problem, "start", "erl_interface");
        return false;
    }
    node->peers.stop_fd = stop_install(problem);
    return node->peers.stop_fd >= 0 && identity_resolve(&node->identity, name, settings, problem) &&
           start_listening(node, settings->port, problem) &&
           epmd_register(&node->registration, problem);
}

bool node_serve(const struct config *config, struct node_options options, struct problem *problem)
{
    struct node node = {
        .registration = {.identity = &node.identity, .fd = -1},
        .peers = {.config = config, .identity = &node.identity},
        .listener = -1,
        .parent_fd = options.supervised ? STDIN_FILENO : -1,
    };
    bool served = start(&node, options.name, problem);
    if (served) {
        /* Loadnorm.Node and users' scripts wait for this line. */
        node_log("node %s is ready on %s", node.identity.name, node.address);
        served = run_until_stop(&node, problem);
        stop_request();
    }
    epmd_unregister(&node.registration);
    if (node.listener >= 0) {
        (void)close(node.listener);
    }
    peers_close(&node.peers);
    return served;
}
