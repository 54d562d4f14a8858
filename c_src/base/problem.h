/* Why something could not be loaded, started or kept going, for a person to read. */
#pragma once

#include "base/error.h"

struct problem {
    /* For a caller on the BEAM. The functions below make it `unavailable`. */
    enum error_code code;
    char message[2048];
};

void problem_set(struct problem *problem, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));

/* Starts the message with "FILE:LINE: ". */
void problem_at(struct problem *problem, const char *file, size_t line, const char *format, ...)
    __attribute__((cold, format(printf, 4, 5)));

/* "cannot ACTION SUBJECT: " and what errno says. */
void problem_from_errno(struct problem *problem, const char *action, const char *subject);

void problem_out_of_memory(struct problem *problem);

/* The problem as a sentence. */
void problem_to_error(const struct problem *problem, struct error *error);

/* Sets the problem unless there was memory enough. */
static inline bool had_memory(bool had, struct problem *problem)
{
    if (!had) {
        problem_out_of_memory(problem);
    }
    return had;
}

#define allocated(allocation, problem) had_memory((allocation) != NULL, problem)
