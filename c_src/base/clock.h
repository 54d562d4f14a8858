#pragma once

#include <stdint.h>
#include <time.h>

/* Time since some fixed moment, for deadlines and intervals. */
static inline int64_t clock_monotonic_us(void)
{
    struct timespec now = {0};
    /* Fails only for a clock that does not exist, and POSIX requires this one. */
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}
