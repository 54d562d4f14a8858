/* Runs one pipeline from its input to its output, errors and jitter. */
#pragma once

#include "metrics/registry.h"
#include "router/control_consumer.h"

struct run_order {
    const struct config *config;
    const struct pipeline *pipeline;
    struct metrics *metrics;
    bool once;
    const atomic_bool *stop;
    struct control_consumer *control_consumer; /* of its router, or NULL */
};

/* Returns at the stop, or with `once` at the input's end, when all that it has read is durable and
 * the position stored. The caller has claimed the position. */
bool run_pipeline(struct run_order order, struct error *error);
