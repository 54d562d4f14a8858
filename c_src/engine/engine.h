/* The one loop under `run`, subscriptions, `normalize`, `replay` and a router's acknowledgements:
 *
 *   sources ─ poll ─▶ batch ─ decode, match, render ─▶ reorder, merge ─▶ sink ─ durable ─▶ commit
 *                             (work.c; any thread)     (delivery.c; in order)
 */
#pragma once

#include "engine/input.h"
#include "engine/merge.h"
#include "os/worker_pool.h"

struct engine_options {
    struct input *inputs;
    size_t input_count;
    struct sink *sink;
    struct worker_pool *pool; /* or NULL, as it must be for a sink with `is_ready` */
    /* The one that the sources wake. */
    struct cancellation *cancellation;
    /* Or NULL, for each partition's results to leave when they can. It needs inputs with gauges,
     * and no pool. */
    struct merge *merge;
};

enum engine_outcome {
    /* After these two, all that was read has been flushed and committed, as far as the sink was
     * ready for it. */
    ENGINE_ENDED,
    ENGINE_STOPPED,
    /* What was read before the failure has been flushed. */
    ENGINE_SOURCE_FAILED,
    ENGINE_SINK_FAILED,
};

/* The results and their order do not depend on the pool. */
enum engine_outcome engine_run(struct engine_options options, struct error *error);

static inline bool engine_has_failed(enum engine_outcome outcome)
{
    return outcome >= ENGINE_SOURCE_FAILED;
}
