/* What a subscriber asks for. docs/protocol.md lists the options. */
#pragma once

#include "beam/node/arguments.h"
#include "config/config.h"

enum start {
    FROM_BEGINNING,
    FROM_END,
    FROM_TIMESTAMP,
};

struct subscription_options {
    const struct pipeline *pipeline;
    enum start start;
    int64_t timestamp;
    bool follows;
    struct topic_name group; /* empty for none */
    int32_t partition;
    bool as_rows;
};

/* `arguments` are the terms after the tag in `{:subscribe, pipeline, options}`. */
bool subscription_options_read(const struct config *config, struct text arguments,
                               struct subscription_options *options, struct error *error);
