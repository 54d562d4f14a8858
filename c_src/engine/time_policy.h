/* The time policy, which keeps time from going back within a partition. docs/time.md has the
 * rules. */
#pragma once

#include "base/record.h"
#include "config/config.h"

/* All that the policy remembers of a partition. Start from `{0}`. */
struct watermark {
    bool has_last;
    int64_t last;
};

struct jitter {
    enum delay_policy action; /* DELAY_PASS for a message without a big delay */
    int64_t timestamp;        /* the message's own */
    int64_t delay;            /* negative is late */
};

/* Judges a message against the watermark, at the clock's time `now`. */
struct jitter watermark_judge(const struct watermark *watermark, const struct pipeline *pipeline,
                              const struct record *record, int64_t timestamp, int64_t now);

/* The timestamp that `adjust` gives the record's message. */
int64_t watermark_adjust(const struct watermark *watermark, const struct record *record,
                         int64_t now);

/* Remembers a timestamp that was passed on. */
void watermark_advance(struct watermark *watermark, int64_t timestamp);
