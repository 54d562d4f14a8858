#include "engine/time_policy.h"

#include "base/clock.h"

/* A timestamp may be any 64-bit integer, so this saturates. */
static int64_t difference(int64_t a, int64_t b)
{
    int64_t result = 0;
    if (__builtin_sub_overflow(a, b, &result)) {
        return a < b ? INT64_MIN : INT64_MAX;
    }
    return result;
}

/* Finds the time from which the timestamp is too far, if there is one. */
static bool find_offended_time(const struct watermark *watermark, int64_t max_delay,
                               const struct record *record, int64_t timestamp, int64_t now,
                               int64_t *time)
{
    if (record_receive_time(record, now, time) &&
        (difference(timestamp, *time) > max_delay || difference(*time, timestamp) > max_delay)) {
        return true;
    }
    *time = now;
    if (difference(timestamp, now) > max_delay) {
        return true;
    }
    *time = watermark->last;
    return watermark->has_last && timestamp < watermark->last;
}

struct jitter watermark_judge(const struct watermark *watermark, const struct pipeline *pipeline,
                              const struct record *record, int64_t timestamp, int64_t now)
{
    int64_t time = 0;
    if (!find_offended_time(watermark, pipeline->max_delay_ms, record, timestamp, now, &time)) {
        return (struct jitter){.action = DELAY_PASS};
    }
    return (struct jitter){pipeline->delay_policy, timestamp, difference(timestamp, time)};
}

int64_t watermark_adjust(const struct watermark *watermark, const struct record *record,
                         int64_t now)
{
    int64_t received = 0;
    if (!record_receive_time(record, now, &received)) {
        return watermark->has_last ? watermark->last : now;
    }
    return watermark->has_last && watermark->last > received ? watermark->last : received;
}

struct jitter time_policy_apply(const struct pipeline *pipeline, struct watermark *watermark,
                                struct written written, struct result *result)
{
    bool was_adjusted = written_has(written, LINE_ADJUSTED);
    if (pipeline->delay_policy == DELAY_PASS && !was_adjusted) {
        return (struct jitter){.action = DELAY_PASS};
    }
    int64_t now = clock_epoch_ms();
    struct jitter jitter =
        was_adjusted ? (struct jitter){.action = DELAY_ADJUST, .timestamp = result->timestamp}
                     : watermark_judge(watermark, pipeline, result->record, result->timestamp, now);
    if (jitter.action == DELAY_ADJUST) {
        result->timestamp = watermark_adjust(watermark, result->record, now);
    }
    if (jitter.action != DELAY_DISCARD && !written_is_final(written)) {
        watermark_advance(watermark, result->timestamp);
    }
    return jitter;
}
