/* Counts of what became of the messages, in fixed memory. Start from `{0}`. */
#pragma once

#include "schema/normalize.h"

enum {
    TALLY_NAMES = 32,
    TALLY_NAME_BYTES = 64
};

struct dropped_field {
    char name[TALLY_NAME_BYTES];
    size_t name_size;
    uint64_t count;
};

struct tally {
    uint64_t normalized;
    uint64_t rejected;
    uint64_t rejected_by_code[ERROR_CODE_COUNT];
    uint64_t tombstones;
    /* The first names seen. Later and longer ones are counted together. */
    struct dropped_field dropped[TALLY_NAMES];
    size_t dropped_names;
    uint64_t dropped_others;
};

void tally_message(struct tally *tally, const struct tape *tape, const struct message *message);
void tally_error(struct tally *tally, const struct error *error);

static inline struct text dropped_field_name(const struct dropped_field *field)
{
    return (struct text){field->name, field->name_size};
}
