/* Why something could not be loaded or started, for a person to read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct problem {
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

/* Whether an allocation succeeded. Sets the problem when it did not. */
static inline bool allocated(const void *allocation, struct problem *problem)
{
    if (allocation == NULL) {
        problem_out_of_memory(problem);
    }
    return allocation != NULL;
}
