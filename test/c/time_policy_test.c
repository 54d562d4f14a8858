#include "support.h"

#include "base/bounds.h"
#include "engine/time_policy.h"

#define NONE INT64_C(-7)
#define NOW INT64_C(100000)

static const struct pipeline pipeline = {.delay_policy = DELAY_ADJUST, .max_delay_ms = 100};

static void each_rule_holds_at_its_edges(void **state)
{
    static const struct {
        int64_t timestamp, received_at, last;
        int64_t delay, adjusted; /* NONE for a message that passes */
    } cases[] = {
        {5, NONE, NONE, NONE, NONE},
        {900, 1000, NONE, NONE, NONE},
        {899, 1000, NONE, -101, 1000},
        {1100, 1000, NONE, NONE, NONE},
        {1101, 1000, NONE, 101, 1000},
        {1101, 1000, 1050, 101, 1050},
        {NOW + 100, NONE, NONE, NONE, NONE},
        {NOW + 101, NONE, NONE, 101, NOW},
        {NOW + 101, NONE, 5, 101, 5},
        {1000, NONE, 1000, NONE, NONE},
        {999, NONE, 1000, -1, 1000},
        {999, 1020, 1000, -1, 1020},
        /* A receive time is capped at the clock, and -1 is none. */
        {NOW + 5000, NOW + 5000, 5, 5000, NOW},
        {NOW, NOW + 5000, 5, NONE, NONE},
        {5000, -1, NONE, NONE, NONE},
        {INT64_MIN, 1000, NONE, INT64_MIN, 1000},
        {INT64_MAX, 0, NONE, INT64_MAX, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct watermark watermark = {cases[i].last != NONE, cases[i].last};
        struct record record = {.has_received_at = cases[i].received_at != NONE,
                                .received_at = cases[i].received_at};
        struct jitter jitter =
            watermark_judge(&watermark, &pipeline, &record, cases[i].timestamp, NOW);
        assert_int_equal(jitter.action, cases[i].delay == NONE ? DELAY_PASS : DELAY_ADJUST);
        if (jitter.action == DELAY_ADJUST) {
            assert_int_equal(jitter.timestamp, cases[i].timestamp);
            assert_int_equal(jitter.delay, cases[i].delay);
            assert_int_equal(watermark_adjust(&watermark, &record, NOW), cases[i].adjusted);
        }
    }
}

static void time_never_goes_back_or_far_ahead(void **state)
{
    random_seed(3);
    struct watermark watermark = {0};
    for (int64_t now = NOW; now < 3 * NOW; now += (int64_t)random_below(20)) {
        struct record record = {.has_received_at = random_below(2),
                                .received_at = now - 300 + (int64_t)random_below(600)};
        int64_t timestamp =
            random_below(10) == 0 ? (int64_t)random_bits() : now - 300 + (int64_t)random_below(600);
        if (watermark_judge(&watermark, &pipeline, &record, timestamp, now).action != DELAY_PASS) {
            timestamp = watermark_adjust(&watermark, &record, now);
        }
        assert_true(!watermark.has_last || timestamp >= watermark.last);
        assert_true(timestamp <= now + pipeline.max_delay_ms);
        watermark_advance(&watermark, timestamp);
    }
}

int watermark_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_holds_at_its_edges),
        cmocka_unit_test(time_never_goes_back_or_far_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
