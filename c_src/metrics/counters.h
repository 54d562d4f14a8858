/* Counts of what became of the messages, in fixed memory. Start from `{0}`. */
#pragma once

#include "base/buf.h"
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
    /* Of the normalized ones. */
    uint64_t adjusted;
    uint64_t discarded;
    uint64_t undelivered;
    uint64_t unmatched;
    /* Records for the rules that matched. */
    uint64_t routed;
    uint64_t routes_refused;
    /* The first names seen. Later and longer ones are counted together. */
    struct dropped_field dropped[TALLY_NAMES];
    size_t dropped_names;
    uint64_t dropped_others;
};

void tally_message(struct tally *tally, const struct tape *tape, const struct message *message);
void tally_dropped(struct tally *tally, struct text name);
void tally_error(struct tally *tally, const struct error *error);

/* Adds `from` to `into`, and starts `from` again. */
void tally_move(struct tally *into, struct tally *from);

static inline uint64_t tally_in(const struct tally *tally)
{
    return tally->normalized + tally->rejected + tally->tombstones;
}

static inline uint64_t tally_out(const struct tally *tally)
{
    return tally->normalized - tally->discarded - tally->undelivered;
}

/* Appends such as "5 normalized, 1 rejected (1 unknown_type)". */
void tally_describe(const struct tally *tally, struct buf *out);

static inline struct text dropped_field_name(const struct dropped_field *field)
{
    return (struct text){field->name, field->name_size};
}
