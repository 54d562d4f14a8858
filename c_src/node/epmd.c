#include "node/epmd.h"

#include "base/clock.h"
#include "node/log.h"

#include <arpa/inet.h>
#include <ei.h>
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ANSWER_TIMEOUT_MS = 2000,
    START_TIMEOUT_MS = 5000,
    START_POLL_MS = 10,
    RETRY_MS = 500,
    /* Whoever stopped epmd may be starting it again, and ours would take its port. */
    RESTART_GRACE_MS = 5000,
};

extern char **environ; /* NOLINT(readability-redundant-declaration): POSIX declares it nowhere */

/* Returns 0, or ECONNREFUSED when no epmd runs, or another errno when it will not have us. */
static int publish(struct registration *registration)
{
    const struct identity *identity = registration->identity;
    struct in_addr address = identity->address;
    ei_cnode node;
    if (ei_connect_xinit(&node, identity->host, identity->alive, identity->name, &address,
                         identity->cookie, identity->creation) < 0) {
        return EINVAL;
    }
    int fd = ei_publish_tmo(&node, registration->port, ANSWER_TIMEOUT_MS);
    if (fd < 0) {
        return erl_errno != 0 ? erl_errno : EIO;
    }
    registration->fd = fd;
    return 0;
}

static bool is_loopback(struct in_addr address)
{
    return ntohl(address.s_addr) >> 24 == 127;
}

/* `epmd -daemon` returns at once, and its child closes every descriptor that it inherited. */
static bool start_epmd(const struct identity *identity, struct problem *problem)
{
    bool loopback = is_loopback(identity->address);
    char *arguments[] = {"epmd", "-daemon", loopback ? "-address" : NULL, "127.0.0.1", NULL};
    char address[INET_ADDRSTRLEN];
    if (inet_ntop(AF_INET, &identity->address, address, sizeof address) != NULL) {
        arguments[3] = address;
    }
    pid_t pid = 0;
    int status = 0;
    errno = posix_spawnp(&pid, arguments[0], NULL, NULL, arguments, environ);
    if (errno != 0 || waitpid(pid, &status, 0) < 0) {
        problem_from_errno(problem, "start", "epmd, which is not running and must be on the PATH");
        return false;
    }
    node_log(loopback ? "started epmd on loopback only; other nodes on this machine will share it, "
                        "so other machines will not find them"
                      : "started epmd");
    return true;
}

bool epmd_register(struct registration *registration, struct problem *problem)
{
    int failure = publish(registration);
    if (failure == ECONNREFUSED) {
        if (!start_epmd(registration->identity, problem)) {
            return false;
        }
        int64_t deadline = clock_monotonic_ms() + START_TIMEOUT_MS;
        while ((failure = publish(registration)) == ECONNREFUSED &&
               clock_monotonic_ms() < deadline) {
            (void)poll(NULL, 0, START_POLL_MS);
        }
    }
    if (failure == EIO) {
        problem_set(problem, "epmd refused the name \"%s\": another node on this machine has it",
                    registration->identity->alive);
    } else if (failure != 0) {
        errno = failure;
        problem_from_errno(problem, "register with", "epmd");
    }
    return failure == 0;
}

void epmd_notice(struct registration *registration)
{
    /* ei leaves the end of epmd's answer unread, so only the end of the stream means anything. */
    char unread[16];
    ssize_t count = read(registration->fd, unread, sizeof unread);
    if (count == 0 || (count < 0 && errno != EINTR)) {
        epmd_unregister(registration);
        registration->lost_at_ms = clock_monotonic_ms();
        node_log("lost epmd; connections stay up, and the name will be registered again");
    }
}

void epmd_maintain(struct registration *registration)
{
    int64_t now = clock_monotonic_ms();
    if (registration->fd >= 0 || now - registration->tried_at_ms < RETRY_MS) {
        return;
    }
    registration->tried_at_ms = now;
    struct problem problem;
    if (now - registration->lost_at_ms < RESTART_GRACE_MS) {
        (void)publish(registration);
    } else if (!epmd_register(registration, &problem)) {
        node_log("%s", problem.message);
        registration->lost_at_ms = now;
    }
    if (registration->fd >= 0) {
        node_log("registered with epmd again");
    }
}

void epmd_unregister(struct registration *registration)
{
    if (registration->fd >= 0) {
        (void)close(registration->fd);
        registration->fd = -1;
    }
}
