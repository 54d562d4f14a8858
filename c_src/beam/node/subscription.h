/* A subscription is a process of this node, linked to its subscriber. docs/protocol.md describes
 * its messages. */
#pragma once

#include "beam/node/task.h"

/* Unless this fails, the subscription answers the call itself. */
bool subscription_start(struct tasks *tasks, struct caller caller, struct text arguments,
                        struct error *error);

/* Takes a SIGNAL_MESSAGE or a SIGNAL_BREAK. */
void subscription_signal(struct tasks *tasks, const struct signal *signal);
