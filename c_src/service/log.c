#include "service/log.h"

#include "base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    RATION_MS = 10000
};

__attribute__((format(printf, 2, 0))) static void write_line(uint64_t withheld, const char *format,
                                                             va_list arguments)
{
    char line[2560];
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
    (void)fprintf(stderr, "loadnorm: %s%s\n", line, repeats);
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(0, format, arguments);
    va_end(arguments);
}

void log_rationed(struct ration *ration, const char *format, ...)
{
    int64_t now = clock_monotonic_ms();
    if (now < ration->renews_at_ms) {
        ration->withheld++;
        return;
    }
    ration->renews_at_ms = now + RATION_MS;
    va_list arguments;
    va_start(arguments, format);
    write_line(atomic_exchange(&ration->withheld, 0), format, arguments);
    va_end(arguments);
}
