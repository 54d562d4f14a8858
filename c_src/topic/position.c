#include "topic/position.h"

#include <stdarg.h>
#include <stdio.h>

void problem_position_lost(struct problem *problem, const struct keeper *keeper, const char *format,
                           ...)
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
        problem_set(problem, "%s", cause);
    } else {
        problem_set(
            problem,
            "%s; to read all that is there now, or with --to end to skip it, use loadnorm position reset %s%s%s",
            cause, keeper->pipeline, options[keeper->kind],
            keeper->kind == KEEPER_GROUP ? keeper->group : "");
    }
    problem->code = ERROR_POSITION_LOST;
}
