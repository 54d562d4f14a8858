#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_us(clockid_t clock)
{
    struct timespec now = {0};
    /* Fails only for a clock that does not exist, and POSIX requires those used here. */
    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t clock_epoch_ms(void)
{
    return clock_read_us(CLOCK_REALTIME) / 1000;
}

/* As pthreads' timed waits take it. */
static inline struct timespec clock_deadline(int timeout_ms)
{
    int64_t ms = clock_epoch_ms() + timeout_ms;
    return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

/* Time since some fixed moment, for deadlines and intervals. */
static inline int64_t clock_monotonic_us(void)
{
    return clock_read_us(CLOCK_MONOTONIC);
}

static inline int64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}
