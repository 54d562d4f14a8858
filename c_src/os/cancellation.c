#include "os/cancellation.h"

#include "base/clock.h"

#include <poll.h>

/* Within the ten seconds that container runtimes leave between SIGTERM and SIGKILL. */
enum {
    DRAIN_MS = 5000
};

static bool is_in_time(const struct cancellation *cancellation)
{
    return cancellation->deadline_ms == 0 || clock_monotonic_ms() < cancellation->deadline_ms;
}

bool cancellation_allows_waiting(const struct cancellation *cancellation)
{
    return !cancellation_is_stopped(cancellation) && is_in_time(cancellation);
}

bool cancellation_allows_draining(struct cancellation *cancellation)
{
    int64_t drained_at = clock_monotonic_ms() + DRAIN_MS;
    if (cancellation_is_stopped(cancellation) &&
        (cancellation->deadline_ms == 0 || cancellation->deadline_ms > drained_at)) {
        cancellation->deadline_ms = drained_at;
    }
    return is_in_time(cancellation);
}

void pause_ms(int ms)
{
    (void)poll(NULL, 0, ms); /* a signal only makes it shorter */
}
