/* What the first arguments of a NIF call choose: a config, and a normalizer in it. */
#pragma once

#include "beam/nif/library.h"

enum {
    JOB_CONFIG,
    JOB_SELECTOR,
    JOB_ARGUMENT_COUNT
};

struct job {
    struct builder builder;
    /* When it is NULL, every message gets `error`. */
    const struct normalizer *normalizer;
    struct normalizer chosen;
    struct error error;
};

/* False for a bad argument. `workspace` is NULL when memory ran out. */
bool job_start(ErlNifEnv *env, const ERL_NIF_TERM *argv, struct workspace *workspace,
               struct job *job);
