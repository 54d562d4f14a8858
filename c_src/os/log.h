/* Lines on standard error, each whole even when threads log at once. With LOADNORM_LOG_LEVELS in
 * the environment, each starts with its level as journald takes it, such as "<4>". */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* By syslog's numbers. */
enum log_level {
    LEVEL_ERROR = 3,
    LEVEL_WARNING = 4,
    LEVEL_INFO = 6,
    LEVEL_DEBUG = 7,
};

void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LEVEL_INFO, __VA_ARGS__)

/* Limits one kind of warning, which could otherwise flood the log. It starts as zeros, and threads
 * may share it. */
struct rate_limit {
    _Atomic int64_t renews_at_ms;
    _Atomic uint64_t withheld;
};

/* Warns unless it has done so in the last few seconds. The next line says how many were withheld.
 */
void log_limited(struct rate_limit *limit, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Warns of a state that lasts, such as a wait. Only the very same line is withheld for a few
 * seconds, so one cause never hides another. */
void log_cause(const char *format, ...) __attribute__((format(printf, 1, 2)));
