/* Recovers a pipeline's dead letters. Each that stays dead is reported on standard error. */
#pragma once

#include "pipeline/replay_sink.h"

struct replay_order {
    const struct config *config;
    const struct pipeline *pipeline;
    const char *file; /* to read in place of the errors topic, or NULL */
    bool is_dry;
    const atomic_bool *stop;
};

bool replay(struct replay_order order, struct revival_counts *counts, struct error *error);
