#include "os/log.h"

#include "base/clock.h"
#include "base/table.h"
#include "os/thread.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    INTERVAL_MS = 10000,
    LINE_BYTES = 2560,
};

__attribute__((format(printf, 3, 0))) static void
write_line(enum log_level level, uint64_t withheld, const char *format, va_list arguments)
{
    const char tag[] = {'<', (char)('0' + level), '>', '\0'};
    char line[LINE_BYTES];
    char repeats[64] = "";
    (void)vsnprintf(line, sizeof line, format, arguments);
    /* A library's or a broker's text may have line breaks. */
    for (char *c = line; *c != '\0'; c++) {
        if (iscntrl((unsigned char)*c)) {
            *c = ' ';
        }
    }
    if (withheld > 0) {
        (void)snprintf(repeats, sizeof repeats, " (and %" PRIu64 " more like it)", withheld);
    }
    (void)fprintf(stderr, "%sloadnorm: %s%s\n", getenv("LOADNORM_LOG_LEVELS") != NULL ? tag : "",
                  line, repeats);
}

void log_line(enum log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(level, 0, format, arguments);
    va_end(arguments);
}

void log_limited(struct rate_limit *limit, const char *format, ...)
{
    int64_t now = clock_monotonic_ms();
    if (now < limit->renews_at_ms) {
        limit->withheld++;
        return;
    }
    limit->renews_at_ms = now + INTERVAL_MS;
    va_list arguments;
    va_start(arguments, format);
    write_line(LEVEL_WARNING, atomic_exchange(&limit->withheld, 0), format, arguments);
    va_end(arguments);
}

/* A line that could not be remembered counts as new. */
static bool is_new_cause(const char *line)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct table recent;
    static int64_t forgets_at_ms;
    mutex_lock(&lock);
    if (clock_monotonic_ms() >= forgets_at_ms) {
        table_free(&recent);
        forgets_at_ms = clock_monotonic_ms() + INTERVAL_MS;
    }
    struct table_key key = {.text = text_of(line)};
    bool is_new = table_find(&recent, key) == NULL;
    (void)table_obtain(&recent, key, sizeof key);
    mutex_unlock(&lock);
    return is_new;
}

void log_cause(const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (is_new_cause(line)) {
        log_warning("%s", line);
    }
}
