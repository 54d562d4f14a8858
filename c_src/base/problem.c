#include "base/problem.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void problem_set(struct problem *problem, const char *format, ...)
{
    problem->code = ERROR_UNAVAILABLE;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem->message, sizeof problem->message, format, arguments);
    va_end(arguments);
}

void problem_at(struct problem *problem, const char *file, size_t line, const char *format, ...)
{
    problem_set(problem, "%s:%zu: ", file, line);
    size_t used = strlen(problem->message);

    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem->message + used, sizeof problem->message - used, format, arguments);
    va_end(arguments);
}

void problem_from_errno(struct problem *problem, const char *action, const char *subject)
{
    problem_set(problem, "cannot %s %s: %s", action, subject, strerror(errno));
}

void problem_out_of_memory(struct problem *problem)
{
    problem_set(problem, "out of memory");
}

void problem_to_error(const struct problem *problem, struct error *error)
{
    error_set(error, problem->code, NO_OFFSET, "%.*s.",
              (int)utf8_valid_size(text_of(problem->message)), problem->message);
    error->message[0] = (char)toupper((unsigned char)error->message[0]);
}
