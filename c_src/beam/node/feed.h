/* One subscriber's own run of a pipeline. It belongs to one thread. */
#pragma once

#include "beam/node/batch_encoder.h"
#include "metrics/registry.h"

/* Start with `options`, the batch's `node` and the cancellation's `stop` set. */
struct feed {
    struct feed_options options;
    struct cancellation cancellation;
    struct batch_encoder batch_encoder;
    struct metrics *metrics;
    struct gauge gauge;
    struct step step;
    struct reader *reader;
};

/* Close the feed whether or not this succeeds. */
bool feed_open(struct feed *feed, const struct registry *registry, struct error *error);

/* Waits until the batch has something, and then only gathers what is there already. READ_IDLE
 * means a stop. Whatever the result, what is in the batch is fit to send. */
enum read_result feed_gather(struct feed *feed, struct error *error);

/* Brings the metrics up to date. */
void feed_report(struct feed *feed);

void feed_close(struct feed *feed);
