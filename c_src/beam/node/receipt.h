/* `{Group, Position}`: all that acknowledging a batch takes. The node keeps nothing for it, so any
 * process may acknowledge, also after the subscription has ended. */
#pragma once

#include "beam/node/arguments.h"
#include "beam/node/stream_position.h"

/* `position` is a term. */
void receipt_write(struct buf *out, const char *group, struct text position);

struct receipt {
    struct topic_name group;
    struct stream_position position;
};

/* Free its position whatever the outcome. */
bool receipt_read(const struct config *config, struct text term, struct receipt *receipt,
                  struct error *error);
