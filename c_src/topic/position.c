#include "topic/position.h"

#include <stdarg.h>
#include <stdio.h>

void error_position_lost(struct error *error, const struct position_owner *owner,
                         const char *format, ...)
{
    static const char *const options[] = {[OWNER_RUN] = "",
                                          [OWNER_REPLAY] = " --replay",
                                          [OWNER_GROUP] = " --group ",
                                          [OWNER_CONTROL] = " --control"};
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (owner->kind == OWNER_NONE) {
        error_fail(error, "%s", cause);
    } else {
        error_fail(
            error,
            "%s; to read all that is there now, or with --to end to skip it, use loadnorm position reset %s%s%s",
            cause, owner->pipeline, options[owner->kind],
            owner->kind == OWNER_GROUP ? owner->group : "");
    }
    error->code = ERROR_POSITION_LOST;
}
