/* `{Pipeline, Group, Positions}`: all that acknowledging a batch takes. The node keeps nothing for
 * it, so any process may acknowledge, also after the subscription has ended. */
#pragma once

#include "beam/node/arguments.h"
#include "topic/source.h"

/* Of the source's partitions, but for those that `is_left_out` marks. */
void receipt_write(struct buf *out, const struct source *source, const bool *is_left_out);

struct receipt {
    const struct pipeline *pipeline;
    struct topic_name group;
    struct partition *partitions; /* ready to commit. Free them */
    size_t count;
};

bool receipt_read(const struct config *config, struct text term, struct receipt *receipt,
                  struct error *error);
