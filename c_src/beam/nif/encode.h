/* From a message's terms to its raw JSON. */
#pragma once

#include "beam/nif/terms.h"

struct encoder_input {
    ERL_NIF_TERM type;
    ERL_NIF_TERM timestamp;
    ERL_NIF_TERM body;
};

enum encoding {
    ENCODED,
    ENCODING_REFUSED,
    ENCODING_OVER_BUDGET,
};

/* Leaves JSON that the normalizer takes in the workspace's `json`, unless that would be larger than
 * `budget`. */
enum encoding encode_message(const struct builder *builder, const struct normalizer *normalizer,
                             struct encoder_input input, size_t budget, struct error *error);
