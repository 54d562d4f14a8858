/* What all the connections of a node share. */
#pragma once

#include "node/identity.h"
#include "service/meter.h"

struct host {
    const struct config *config;
    const struct identity *identity;
    const struct meters *meters;
    int stop_fd;
    atomic_uint task_count;
    atomic_uint last_pid;
    atomic_size_t queued_bytes;
};
