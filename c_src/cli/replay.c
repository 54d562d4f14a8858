/* `loadnorm replay`: its arguments and its summary. */
#include "pipeline/replay.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "cli/command.h"
#include "os/log.h"
#include "os/signals.h"

#include <inttypes.h>

static void report_age(int64_t oldest, enum delay_policy policy)
{
    static const char *const fates[] = {[DELAY_PASS] = "",
                                        [DELAY_ADJUST] = ", so its timestamp may be adjusted",
                                        [DELAY_DISCARD] = ", so it may be discarded"};
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"days", 864e5}, {"hours", 36e5}, {"minutes", 6e4}, {"seconds", 1e3}};
    double age = (double)clock_epoch_ms() - (double)oldest;
    double distance = age < 0 ? -age : age;
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && distance < 2 * units[unit].ms) {
        unit++;
    }
    log_line("the oldest message has the timestamp %" PRId64
             ", and is %.0f %s %s; a replayed message lands after newer ones%s",
             oldest, distance / units[unit].ms, units[unit].name, age < 0 ? "ahead" : "old",
             fates[policy]);
}

static void report(const struct replay_order *order, const struct revival_counts *counts)
{
    if (counts->has_oldest) {
        report_age(counts->oldest, order->pipeline->delay_policy);
    }
    if (counts->foreign > 0) {
        log_line("skipped %" PRIu64 " records of %s that are not this pipeline's dead letters",
                 counts->foreign, order->pipeline->errors);
    }
    const char *would_be = order->is_dry ? "would be " : "";
    log_line("%s: %" PRIu64 " %sappended to %s, %" PRIu64 " %ssent again, %" PRIu64 " %sstill dead",
             order->pipeline->name, counts->appended, would_be, order->pipeline->input,
             counts->resent, would_be, counts->dead, would_be);
}

static enum exit_status replay_pipeline(const struct config *config,
                                        const struct arguments *arguments)
{
    struct error error;
    struct replay_order order = {.config = config,
                                 .pipeline =
                                     command_find_pipeline(config, arguments->operands[0], &error),
                                 .file = arguments->options[OPTION_FROM],
                                 .is_dry = arguments->options[OPTION_DRY_RUN] != NULL,
                                 .stop = stop_flag()};
    struct revival_counts counts = {0};
    if (order.pipeline == NULL || stop_install(&error) < 0 || !replay(order, &counts, &error)) {
        return command_fail(&error);
    }
    report(&order, &counts);
    return counts.dead > 0 ? EXIT_SOME_REJECTED : EXIT_ALL_WELL;
}

static enum exit_status run_replay(const struct arguments *arguments)
{
    struct error error;
    if (arguments->operand_count != 1) {
        error_fail(&error, "name one pipeline to replay; loadnorm check lists them");
        return command_fail(&error);
    }
    return command_with_config(arguments, replay_pipeline);
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Recover a pipeline's dead letters",
    .operands = " PIPELINE",
    .options = 1U << OPTION_CONFIG | 1U << OPTION_FROM | 1U << OPTION_DRY_RUN,
    .details = "Payloads that now pass are appended to the input topic, and records that a topic\n"
               "refused are sent to it again. The rest stay dead letters. It works beside a run.\n",
    .examples = "  loadnorm replay --dry-run reality_network_updates_1\n"
                "  loadnorm replay --from corrected.jsonl reality_network_updates_1\n",
    .run = run_replay,
};
