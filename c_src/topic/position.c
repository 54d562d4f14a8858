#include "topic/position.h"

#include <stdarg.h>
#include <stdio.h>

void error_position_lost(struct error *error, const struct keeper *keeper, const char *format, ...)
{
    static const char *const options[] = {[KEEPER_RUN] = "",
                                          [KEEPER_REPLAY] = " --replay",
                                          [KEEPER_GROUP] = " --group ",
                                          [KEEPER_CONTROL] = " --control"};
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (keeper->kind == KEEPER_NONE) {
        error_fail(error, "%s", cause);
    } else {
        error_fail(
            error,
            "%s; to read all that is there now, or with --to end to skip it, use loadnorm position reset %s%s%s",
            cause, keeper->pipeline, options[keeper->kind],
            keeper->kind == KEEPER_GROUP ? keeper->group : "");
    }
    error->code = ERROR_POSITION_LOST;
}
