#include "engine/time_policy.h"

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
static bool find_offended_time(const struct timeline *timeline, int64_t max_delay,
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
    *time = timeline->last;
    return timeline->has_last && timestamp < timeline->last;
}

struct jitter timeline_judge(const struct timeline *timeline, const struct pipeline *pipeline,
                             const struct record *record, int64_t timestamp, int64_t now)
{
    int64_t time = 0;
    if (!find_offended_time(timeline, pipeline->max_delay_ms, record, timestamp, now, &time)) {
        return (struct jitter){.action = DELAY_PASS};
    }
    return (struct jitter){pipeline->delay_policy, timestamp, difference(timestamp, time)};
}

int64_t timeline_adjust(const struct timeline *timeline, const struct record *record, int64_t now)
{
    int64_t received = 0;
    if (!record_receive_time(record, now, &received)) {
        return timeline->has_last ? timeline->last : now;
    }
    return timeline->has_last && timeline->last > received ? timeline->last : received;
}

void timeline_advance(struct timeline *timeline, int64_t timestamp)
{
    if (!timeline->has_last || timestamp > timeline->last) {
        *timeline = (struct timeline){.has_last = true, .last = timestamp};
    }
}
