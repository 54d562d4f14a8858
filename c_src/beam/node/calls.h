/* Answers each `GenServer.call` that reaches the node, or finds the task that will. */
#pragma once

#include "beam/node/task.h"
#include "beam/request.h"

/* Enough of a frame to hold its control term and the caller's address. */
enum {
    CALL_HEAD_BYTES = 4096
};

/* Appends the frame that answers `frame`, if anything in it wants an answer now. */
void calls_answer(struct responder *responder, struct tasks *tasks, struct frame frame,
                  struct buf *out);
