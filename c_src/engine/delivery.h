/* The ordered stage: passes results to the sink, and moves the positions. All of it runs on the
 * engine's own thread. */
#pragma once

#include "engine/engine.h"
#include "engine/work.h"

struct delivery {
    struct engine_options options;
    struct spare_works spare;
    struct buf rendered; /* for a message that is rendered again */
    uint64_t written_count;
};

/* Takes over a batch. If the sink is not ready at a stop, the rest of it is left. */
bool deliver_batch(struct delivery *delivery, struct work *work, struct error *error);

/* Passes on whatever can leave the sequencers. */
bool deliver_held(struct delivery *delivery, struct error *error);

bool delivery_flush(struct delivery *delivery, struct error *error);

/* False at a stop. */
bool delivery_await_sink(struct delivery *delivery);

/* Reports, gives back memory, and waits to be woken. */
void delivery_sleep(struct delivery *delivery, int64_t until_ms);

void delivery_free(struct delivery *delivery);
