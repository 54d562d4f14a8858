/* One subscriber's own run of a pipeline. It belongs to one thread. */
#pragma once

#include "beam/node/batch_encoder.h"
#include "metrics/registry.h"

/* Start with `options`, the bundle's `node` and the patience's `stop` set. */
struct feed {
    struct feed_options options;
    struct patience patience;
    struct bundle bundle;
    struct meter *meter;
    struct gauge gauge;
    struct step step;
    struct reader *reader;
};

/* Close the feed whether or not this succeeds. */
bool feed_open(struct feed *feed, const struct meters *meters, struct error *error);

/* Waits until the bundle has something, and then only gathers what is there already. READ_IDLE
 * means a stop. Whatever the result, what is in the bundle is fit to send. */
enum read_result feed_gather(struct feed *feed, struct error *error);

/* Brings the meter up to date. */
void feed_report(struct feed *feed);

void feed_close(struct feed *feed);
