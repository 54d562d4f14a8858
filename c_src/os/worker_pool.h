/* Threads that work on chunks side by side, and deliver them one at a time, in order. */
#pragma once

#include "cli/chunk.h"

/* Called on any of the threads. */
typedef void chunk_deliverer(void *context, struct chunk *chunk);

/* Each thread gets a decoder like `model`. NULL when not one thread could be started. */
struct crew *crew_start(size_t size, const struct decoder *model, chunk_deliverer *deliver,
                        void *context);

/* Takes over what `chunk` holds and leaves it clear. Waits while the crew has its fill. */
void crew_submit(struct crew *crew, struct chunk *chunk);

/* Waits until all that was submitted is delivered. These two take NULL too. */
void crew_drain(struct crew *crew);
void crew_stop(struct crew *crew);
