/* The messages of Erlang distribution: finds each `GenServer.call` and writes its reply. */
#pragma once

#include "serve/channel.h"
#include "serve/request.h"

/* Enough of a frame to hold its control term and the caller's address. */
enum {
    CALL_HEAD_BYTES = 4096
};

/* Appends the frame that answers `frame`, if anything in it wants an answer. */
void calls_answer(struct responder *responder, struct frame frame, struct buf *out);
