/* The pipelines and routers of one `loadnorm run`, each with a thread. */
#pragma once

#include "metrics/registry.h"
#include "os/worker_pool.h"
#include "topic/backend.h"

struct supervisor {
    struct backend *backend;
    bool once;
    struct worker_pool *pool;
    struct registry registry;
    /* Pipelines in the order in which they were added, each after its router. */
    struct child *children;
    atomic_bool is_stopped;
};

enum run_outcome {
    OUTCOME_CLEAN,
    OUTCOME_DEAD_LETTERS,
    OUTCOME_FAILED, /* a pipeline or a router could not go on */
};

struct supervisor supervisor_make(struct backend *backend, bool once, size_t thread_count);

bool supervisor_add(struct supervisor *supervisor, const struct pipeline *pipeline,
                    struct error *error);

/* Fails if another process runs one of the pipelines, or if they would run out of descriptors. */
bool supervisor_claim(struct supervisor *supervisor, struct error *error);

/* Returns at the stop, or when all have ended. Logs their counts. */
enum run_outcome supervisor_run(struct supervisor *supervisor);

/* Any thread may call it. */
void supervisor_stop(struct supervisor *supervisor);

void supervisor_free(struct supervisor *supervisor);
