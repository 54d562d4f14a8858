/* A timestamp may be any 64-bit integer, so arithmetic on one saturates. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

static inline int64_t time_minus(int64_t a, int64_t b)
{
    int64_t result = 0;
    if (__builtin_sub_overflow(a, b, &result)) {
        return a < b ? INT64_MIN : INT64_MAX;
    }
    return result;
}

static inline int64_t time_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t time_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline bool times_are_near(int64_t a, int64_t b, int64_t distance)
{
    return time_minus(time_max(a, b), time_min(a, b)) <= distance;
}

/* One moment on both clocks. Timestamps are compared with the first, and waits with the second. */
struct instant {
    int64_t epoch_ms;
    int64_t monotonic_ms;
};

static inline struct instant instant_now(void)
{
    return (struct instant){clock_epoch_ms(), clock_monotonic_ms()};
}
