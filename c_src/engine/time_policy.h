/* The time policy, which keeps time from going back within a partition. docs/time.md has the
 * rules. */
#pragma once

#include "engine/sink.h"

/* Judges a message against the watermark, at the clock's time `now`. */
struct jitter watermark_judge(const struct watermark *watermark, const struct pipeline *pipeline,
                              const struct record *record, int64_t timestamp, int64_t now);

/* The timestamp that `adjust` gives the record's message. */
int64_t watermark_adjust(const struct watermark *watermark, const struct record *record,
                         int64_t now);

/* Does both for a message with a timestamp, and advances the watermark. What an earlier run has
 * written stands, even if the clock or the config would now decide otherwise. */
struct jitter time_policy_apply(const struct pipeline *pipeline, struct watermark *watermark,
                                struct written written, struct result *result);
