#include "beam/node/epmd.h"

#include "base/clock.h"
#include "os/log.h"

#include <arpa/inet.h>
#include <ei.h>
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EPMD_DEFAULT_PORT = 4369,
    ANSWER_TIMEOUT_MS = 2000,
    START_TIMEOUT_MS = 5000,
    START_POLL_MS = 10,
    RETRY_MS = 500,
    /* Whoever stopped epmd may be starting it again, and ours would take its port. */
    RESTART_GRACE_MS = 5000,
};

extern char **environ; /* NOLINT(readability-redundant-declaration): POSIX declares it nowhere */

/* ei reports a missing epmd just as it does a name in use, so we knock where it will. */
static bool epmd_is_running(void)
{
    const char *port = getenv("ERL_EPMD_PORT");
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port != NULL ? (uint16_t)strtoul(port, NULL, 10) : EPMD_DEFAULT_PORT),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0) {
        return false;
    }
    bool running = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    (void)close(fd);
    return running;
}

static bool publish(struct registration *registration)
{
    const struct identity *identity = registration->identity;
    struct in_addr address = identity->address;
    ei_cnode node;
    if (ei_connect_xinit(&node, identity->host, identity->alive, identity->name, &address,
                         identity->cookie, identity->creation) < 0) {
        return false;
    }
    int fd = ei_publish_tmo(&node, registration->port, ANSWER_TIMEOUT_MS);
    registration->fd = fd >= 0 ? fd : -1;
    return fd >= 0;
}

static bool is_loopback(struct in_addr address)
{
    return ntohl(address.s_addr) >> 24 == 127;
}

/* Without the signals that we block. Returns 0 or an errno. */
static int spawn(pid_t *pid, char *const *arguments)
{
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes); /* whose mask is empty */
    if (failure == 0) {
        failure = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
        failure = failure ? failure
                          : posix_spawnp(pid, arguments[0], NULL, &attributes, arguments, environ);
        (void)posix_spawnattr_destroy(&attributes);
    }
    return failure;
}

/* `epmd -daemon` returns at once, and its child closes every descriptor that it inherited. */
static bool start_epmd(const struct identity *identity, struct error *error)
{
    bool loopback = is_loopback(identity->address);
    char *arguments[] = {"epmd", "-daemon", loopback ? "-address" : NULL, "127.0.0.1", NULL};
    char address[INET_ADDRSTRLEN];
    if (inet_ntop(AF_INET, &identity->address, address, sizeof address) != NULL) {
        arguments[3] = address;
    }
    pid_t pid = 0;
    int status = 0;
    errno = spawn(&pid, arguments);
    if (errno != 0 || waitpid(pid, &status, 0) < 0) {
        error_from_errno(error, "start", "epmd, which is not running and must be on the PATH");
        return false;
    }
    log_info(loopback ? "started epmd on loopback only; other nodes on this machine will share it, "
                        "so other machines will not find them"
                      : "started epmd");
    return true;
}

static bool await_epmd(struct error *error)
{
    int64_t deadline = clock_monotonic_ms() + START_TIMEOUT_MS;
    while (!epmd_is_running()) {
        if (clock_monotonic_ms() > deadline) {
            error_fail(error, "started epmd, but it does not listen");
            return false;
        }
        (void)poll(NULL, 0, START_POLL_MS);
    }
    return true;
}

bool epmd_register(struct registration *registration, struct error *error)
{
    if (publish(registration)) {
        return true;
    }
    if (!epmd_is_running() && !(start_epmd(registration->identity, error) && await_epmd(error))) {
        return false;
    }
    if (publish(registration)) {
        return true;
    }
    error_fail(error, "cannot register \"%s\" with epmd: %s", registration->identity->alive,
               erl_errno == ETIMEDOUT ? "it does not answer"
                                      : "another node on this machine has it");
    return false;
}

void epmd_notice(struct registration *registration)
{
    /* ei leaves the end of epmd's answer unread, so only the end of the stream means anything. */
    char unread[16];
    ssize_t count = read(registration->fd, unread, sizeof unread);
    if (count == 0 || (count < 0 && errno != EINTR)) {
        epmd_unregister(registration);
        registration->lost_at_ms = clock_monotonic_ms();
        log_warning("lost epmd; connections stay up, and the name will be registered again");
    }
}

void epmd_maintain(struct registration *registration)
{
    int64_t now = clock_monotonic_ms();
    if (registration->fd >= 0 || now - registration->tried_at_ms < RETRY_MS) {
        return;
    }
    registration->tried_at_ms = now;
    struct error error;
    if (now - registration->lost_at_ms < RESTART_GRACE_MS) {
        (void)publish(registration);
    } else if (!epmd_register(registration, &error)) {
        log_warning("%s", error.message);
        registration->lost_at_ms = now;
    }
    if (registration->fd >= 0) {
        log_info("registered with epmd again");
    }
}

void epmd_unregister(struct registration *registration)
{
    if (registration->fd >= 0) {
        (void)close(registration->fd);
        registration->fd = -1;
    }
}
