/* The work of `normalize`: files in, results and dead letters out. */
#pragma once

#include "cli/report.h"
#include "cli/sink.h"
#include "input/split.h"
#include "pipeline/examine.h"

enum format {
    FORMAT_JSON,
    FORMAT_ETF,
};

struct batch {
    struct normalizer normalizer;
    enum layout layout;
    enum format format;
    struct examiner examiner; /* with this batch's normalizer */
    struct sink results;
    struct sink dead_letters;
    struct report report;

    /* Some file was not read to its end. */
    bool incomplete;
    /* Results cannot be written, for the reason in `problem`, so there is no use in going on. */
    bool halted;
    struct problem problem;
};

void batch_read(struct batch *batch, struct place place);

/* Closes the outputs, which may halt the batch too, and frees it. */
void batch_finish(struct batch *batch);
