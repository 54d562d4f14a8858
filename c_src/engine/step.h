/* What a pipeline makes of one record of its input. `run` and subscriptions both go through here.
 */
#pragma once

#include "engine/decoder.h"
#include "engine/time_policy.h"
#include "metrics/counters.h"

/* It belongs to one thread. */
struct step {
    const struct pipeline *pipeline;
    struct decoder decoder;
    struct counters counters;
};

/* It lasts until the next record is read. */
struct verdict {
    struct record record;
    enum result_status status;
    struct message message; /* with the timestamp to pass on */
    struct jitter jitter;
    struct error error;
};

struct step step_make(const struct config *config, const struct pipeline *pipeline);

/* Fills in the verdict for its `record`, and advances the watermark. `was_adjusted` holds an
 * earlier run to what it has said in the jitter topic. False when memory runs out. */
bool step_judge(struct step *step, struct watermark *watermark, bool was_adjusted,
                struct verdict *verdict, struct error *error);

/* Adds the verdict to the step's counters. */
void step_count(struct step *step, const struct verdict *verdict);

static inline bool verdict_passes(const struct verdict *verdict)
{
    return verdict->status == RESULT_MESSAGE && verdict->jitter.action != DELAY_DISCARD;
}

void step_free(struct step *step);
