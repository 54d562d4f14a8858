/* Finds the valid name that a person most likely meant. */
#pragma once

#include "base/text.h"

struct nearest {
    struct text given;
    struct text best; /* data is NULL while nothing resembles `given` */
    size_t distance;
};

/* Offer it each valid name. */
static inline struct nearest nearest_to(struct text given)
{
    return (struct nearest){.given = given};
}

void nearest_offer(struct nearest *nearest, struct text candidate);

struct nearest nearest_among(struct text given, const char *const *candidates, size_t count);

/* Whether `given` is so close to `best` that it is a typo rather than another word. */
bool nearest_is_typo(const struct nearest *nearest);

struct hint {
    char string[sizeof(struct shown) + 16];
};

/* ` (nearest: "name")` to end a sentence with, or the empty string. */
struct hint nearest_hint(const struct nearest *nearest);
