/* The work of `normalize`: files in, results and dead letters out. */
#pragma once

#include "cli/output_file.h"
#include "cli/report.h"
#include "os/worker_pool.h"

#include <stdatomic.h>

struct batch {
    struct normalizer normalizer;
    enum layout layout;
    enum format format;
    size_t thread_count;
    struct decoder decoder; /* with this batch's normalizer */
    struct chunk chunk;     /* the one being read */
    struct crew *crew;      /* or NULL while one thread does everything */

    /* The rest belongs to whichever thread delivers a chunk. */
    struct sink results;
    struct sink dead_letters;
    struct report report;
    /* Some file was not read to its end. */
    bool incomplete;
    atomic_bool is_file_broken;
    /* Results cannot be written, for the reason in `error`, so there is no use in going on. */
    atomic_bool halted;
    struct error error;
};

void batch_read(struct batch *batch, struct place place);

/* Closes the outputs, which may halt the batch too, and frees it. */
void batch_finish(struct batch *batch);
