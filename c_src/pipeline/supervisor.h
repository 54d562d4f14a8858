/* The pipelines and routers of one `loadnorm run`, each with a thread. */
#pragma once

#include "metrics/registry.h"
#include "pipeline/routers.h"

struct supervisor {
    const struct config *config;
    bool once;
    struct registry registry;
    struct routers routers;
    struct runner *runners; /* one for each pipeline of the config */
    size_t size;
};

enum outcome {
    OUTCOME_CLEAN,
    OUTCOME_DEAD_LETTERS,
    OUTCOME_STOPPED, /* a pipeline or a router could not go on */
};

/* Free the supervisor after this, whatever follows. */
bool supervisor_make(struct supervisor *supervisor, const struct config *config, bool once,
                     struct error *error);

/* Only the chosen pipelines run. */
void supervisor_choose(struct supervisor *supervisor, const struct pipeline *pipeline);

/* Fails if another process runs one of them, or if they would run out of descriptors. */
bool supervisor_claim(struct supervisor *supervisor, struct error *error);

/* Returns at the stop signal, or when all have ended. Logs their counts. */
enum outcome supervisor_run(struct supervisor *supervisor);

void supervisor_free(struct supervisor *supervisor);
