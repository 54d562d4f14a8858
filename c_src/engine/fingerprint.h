/* A message's type and the values of its `dedupe_key`, as 128 bits. Equal values give the same
 * however they are written. The hash is seeded for each process, and never stored. */
#pragma once

#include "config/config.h"

struct fingerprint {
    uint64_t words[2];
};

/* Call before the first use. Any thread may, any number of times. */
bool fingerprint_prepare(struct error *error);

/* False if one of the key's fields is missing or null. */
bool fingerprint_of(const struct dedupe_key *key, const struct tape *tape,
                    const struct message *message, struct fingerprint *fingerprint);
