/* How long one thread goes on waiting for a broker or a lock. `{0}` waits for ever. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cancellation {
    const atomic_bool *stop; /* or NULL */
    int64_t deadline_ms;     /* on the monotonic clock, or 0 */
    /* The broker is out of reach, or a lock is long in coming. Other threads read this. */
    atomic_bool is_waiting;
    /* A stop has ended a wait for the broker. */
    bool was_cut_short;
};

static inline bool cancellation_is_stopped(const struct cancellation *cancellation)
{
    return cancellation->stop != NULL && *cancellation->stop;
}

bool cancellation_allows_waiting(const struct cancellation *cancellation);

/* The same for work in hand, which gets some seconds after a stop. */
bool cancellation_allows_draining(struct cancellation *cancellation);

void pause_ms(int ms);
