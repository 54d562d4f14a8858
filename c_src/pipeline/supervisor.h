/* The pipelines and routers of one `loadnorm run`, each with a thread. */
#pragma once

#include "metrics/registry.h"
#include "pipeline/routers.h"

struct team {
    const struct config *config;
    bool once;
    struct meters meters;
    struct routers routers;
    struct runner *runners; /* one for each pipeline of the config */
    size_t size;
};

enum outcome {
    OUTCOME_CLEAN,
    OUTCOME_DEAD_LETTERS,
    OUTCOME_STOPPED, /* a pipeline or a router could not go on */
};

/* Free the team after this, whatever follows. */
bool team_make(struct team *team, const struct config *config, bool once, struct error *error);

/* Only the chosen pipelines run. */
void team_choose(struct team *team, const struct pipeline *pipeline);

/* Fails if another process runs one of them, or if they would run out of descriptors. */
bool team_claim(struct team *team, struct error *error);

/* Returns at the stop signal, or when all have ended. Logs their counts. */
enum outcome team_run(struct team *team);

void team_free(struct team *team);
