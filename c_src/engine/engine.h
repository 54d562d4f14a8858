/* The one loop under `run`, subscriptions, `normalize`, `replay` and a router's answers:
 *
 *   sources ─ poll ─▶ batch ─ decode, match, render ─▶ time policy ─▶ sink ─ durable ─▶ commit
 *                             (work.c; any thread)     (in order; the caller's thread)
 */
#pragma once

#include "engine/sink.h"
#include "metrics/registry.h"
#include "os/worker_pool.h"

struct input {
    struct source *source;
    struct decoding decoding;
    /* Whose input it is, and so whose time policy applies, or NULL. */
    const struct pipeline *pipeline;
    struct gauge *gauge; /* gets the lag, or is NULL */
    bool has_ended;
};

static inline struct input input_of(const struct pipeline *pipeline, struct source *source,
                                    struct gauge *gauge)
{
    return (struct input){source, decoding_of(pipeline), pipeline, gauge, false};
}

struct engine_options {
    struct input *inputs;
    size_t input_count;
    struct sink *sink;
    struct worker_pool *pool; /* or NULL */
    /* The one that the sources wake. */
    struct cancellation *cancellation;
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
