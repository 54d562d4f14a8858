#include "os/cancellation.h"

#include "base/clock.h"

#include <poll.h>

/* Within the ten seconds that container runtimes leave between SIGTERM and SIGKILL. */
enum {
    DRAIN_MS = 5000
};

static bool is_in_time(const struct patience *patience)
{
    return patience->deadline_ms == 0 || clock_monotonic_ms() < patience->deadline_ms;
}

bool patience_lasts(const struct patience *patience)
{
    return !patience_is_stopped(patience) && is_in_time(patience);
}

bool patience_lasts_to_drain(struct patience *patience)
{
    int64_t drained_at = clock_monotonic_ms() + DRAIN_MS;
    if (patience_is_stopped(patience) &&
        (patience->deadline_ms == 0 || patience->deadline_ms > drained_at)) {
        patience->deadline_ms = drained_at;
    }
    return is_in_time(patience);
}

void pause_ms(int ms)
{
    (void)poll(NULL, 0, ms); /* a signal only makes it shorter */
}
