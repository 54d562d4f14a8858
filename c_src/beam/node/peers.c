#include "beam/node/peers.h"

#include "base/clock.h"
#include "beam/node/handshake.h"
#include "beam/node/session.h"
#include "os/thread.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    /* Within the 1,024 descriptors that a process usually gets. */
    MAX_PEERS = 900,
    MAX_HANDSHAKES = 256,
    /* The VM's defaults for net_setuptime and net_ticktime. */
    HANDSHAKE_TIMEOUT_MS = 7000,
    WRITE_TIMEOUT_S = 60,
    DRAIN_TIMEOUT_MS = 10000,
    DRAIN_POLL_MS = 5,
};

enum state {
    SHAKING_HANDS,
    SERVING,
    REFUSED,
    ENDED
};

/* The main thread closes the socket after the join, so it can shut it down at any time before. */
struct peer {
    struct peer *older;
    struct host *host;
    int fd;
    int64_t accepted_at_ms;
    pthread_t thread;
    atomic_int state;
    struct shown name;
};

static void *run_peer(void *argument)
{
    struct peer *peer = argument;
    bool accepted = handshake_accept(peer->host->identity, peer->fd, &peer->name);
    if (accepted) {
        peer->state = SERVING;
        session_serve(peer->host, peer->fd);
    }
    peer->state = accepted ? ENDED : REFUSED;
    (void)shutdown(peer->fd, SHUT_RDWR);
    return NULL;
}

static void complain(struct peers *peers, const char *what, const char *detail)
{
    log_limited(&peers->complaints, "refused a connection: %s%s", what, detail);
}

static bool set_options(int fd)
{
    const int on = 1;
    const struct timeval timeout = {.tv_sec = WRITE_TIMEOUT_S};
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0;
}

static size_t count_peers(const struct peers *peers)
{
    size_t count = 0;
    for (const struct peer *peer = peers->newest; peer != NULL; peer = peer->older) {
        count++;
    }
    return count;
}

void peers_add(struct peers *peers, int fd)
{
    errno = EMFILE;
    struct peer *peer = count_peers(peers) < MAX_PEERS ? malloc(sizeof *peer) : NULL;
    if (peer != NULL) {
        *peer = (struct peer){.older = peers->newest,
                              .host = peers->host,
                              .fd = fd,
                              .accepted_at_ms = clock_monotonic_ms()};
        if (set_options(fd) && thread_start(&peer->thread, run_peer, peer)) {
            peers->newest = peer;
            return;
        }
    }
    complain(peers, strerror(errno), "");
    free(peer);
    (void)close(fd);
}

static void release(struct peers *peers, struct peer *peer)
{
    thread_join(peer->thread);
    if (peer->state == REFUSED && peer->name.string[0] != '\0') {
        complain(peers, peer->name.string,
                 " failed the handshake; its cookie differs, or it knows us by another name");
    }
    (void)close(peer->fd);
    free(peer);
}

/* When handshakes are too many the oldest end, so silent connections cannot shut out real ones. */
static void tidy(struct peers *peers, size_t handshakes_allowed)
{
    int64_t now = clock_monotonic_ms();
    size_t handshakes = 0;
    for (struct peer **link = &peers->newest; *link != NULL;) {
        struct peer *peer = *link;
        enum state state = (enum state)peer->state;
        if (state == REFUSED || state == ENDED) {
            *link = peer->older;
            release(peers, peer);
            continue;
        }
        if (state == SHAKING_HANDS && (++handshakes > handshakes_allowed ||
                                       now - peer->accepted_at_ms > HANDSHAKE_TIMEOUT_MS)) {
            (void)shutdown(peer->fd, SHUT_RDWR);
        }
        link = &peer->older;
    }
}

void peers_tidy(struct peers *peers)
{
    tidy(peers, MAX_HANDSHAKES);
}

void peers_close(struct peers *peers)
{
    int64_t deadline = clock_monotonic_ms() + DRAIN_TIMEOUT_MS;
    for (tidy(peers, 0); peers->newest != NULL && clock_monotonic_ms() < deadline; tidy(peers, 0)) {
        (void)poll(NULL, 0, DRAIN_POLL_MS);
    }
    while (peers->newest != NULL) {
        struct peer *peer = peers->newest;
        peers->newest = peer->older;
        (void)shutdown(peer->fd, SHUT_RDWR);
        release(peers, peer);
    }
}
