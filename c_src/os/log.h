/* Lines on standard error, each whole even when threads log at once. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Limits one kind of line, which could otherwise flood the log. Start from `{0}`. Threads may share
 * it. */
struct rate_limit {
    _Atomic int64_t renews_at_ms;
    _Atomic uint64_t withheld;
};

/* Logs unless the rate limit was used in the last few seconds. The next line that is logged says
 * how many were not. */
void log_limited(struct rate_limit *rate_limit, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For a state that lasts, such as a wait. Only the very same line is held back for a few seconds,
 * so one cause never hides another. */
void log_cause(const char *format, ...) __attribute__((format(printf, 1, 2)));
