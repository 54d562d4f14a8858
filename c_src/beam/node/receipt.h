/* `{Pipeline, Group, Positions}`: all that acknowledging a batch takes. The node keeps nothing for
 * it, so any process may acknowledge, also after the subscription has ended. */
#pragma once

#include "beam/node/arguments.h"
#include "topic/source.h"

/* Of the reader's cursors, but for those that are still seeking. */
void receipt_write(struct buf *out, struct reader *reader);

struct receipt {
    const struct pipeline *pipeline;
    struct topic_name group;
    struct text positions;
    size_t count;
};

bool receipt_read(const struct config *config, struct text term, struct receipt *receipt,
                  struct error *error);

/* A cursor that is ready to be stored. */
struct cursor receipt_cursor(const struct receipt *receipt, size_t index);
