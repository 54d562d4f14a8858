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
    static const char *const effects[] = {[DELAY_PASS] = "",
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
    log_info("the oldest message has the timestamp %" PRId64
             ", and is %.0f %s %s; a replayed message lands after newer ones%s",
             oldest, distance / units[unit].ms, units[unit].name, age < 0 ? "ahead" : "old",
             effects[policy]);
}

static void report(const struct replay_options *options, const struct replay_counts *counts)
{
    if (counts->has_oldest) {
        report_age(counts->oldest, options->pipeline->delay_policy);
    }
    if (counts->foreign > 0) {
        log_info("skipped %" PRIu64 " records of %s that are not this pipeline's dead letters",
                 counts->foreign, options->pipeline->errors);
    }
    const char *would_be = options->is_dry ? "would be " : "";
    log_info("%s: %" PRIu64 " %sappended to %s, %" PRIu64 " %ssent again, %" PRIu64 " %sstill dead",
             options->pipeline->name, counts->appended, would_be, options->pipeline->input,
             counts->resent, would_be, counts->dead, would_be);
}

static void stop(void *cancellation)
{
    cancellation_stop(cancellation);
}

static enum exit_status replay_pipeline(struct backend *backend, const struct arguments *arguments)
{
    struct error error;
    struct cancellation cancellation = cancellation_make(NO_DEADLINE);
    struct signal_watch signals;
    struct replay_options options = {
        .backend = backend,
        .pipeline = command_find_pipeline(backend->config, arguments->operands[0], &error),
        .file = arguments->options[OPTION_FROM],
        .is_dry = arguments->options[OPTION_DRY_RUN] != NULL,
        .cancellation = &cancellation};
    if (options.pipeline == NULL || !signals_watch(&signals, stop, &cancellation, &error)) {
        return command_fail(&error);
    }
    struct replay_counts counts = {0};
    bool is_replayed = replay(options, &counts, &error);
    signals_unwatch(&signals);
    if (!is_replayed) {
        return command_fail(&error);
    }
    report(&options, &counts);
    return counts.dead > 0 ? EXIT_SOME_REJECTED : EXIT_ALL_WELL;
}

static enum exit_status run_replay(const struct arguments *arguments)
{
    struct error error;
    if (arguments->operand_count != 1) {
        error_fail(&error, "name one pipeline to replay; loadnorm check lists them");
        return command_fail(&error);
    }
    return command_with_backend(arguments, DEFAULT_CONFIG_FILE, replay_pipeline);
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
