/* `loadnorm run`: a thread for each pipeline. */
#include "run/run.h"

#include "cli/command.h"
#include "cli/routers.h"
#include "files/state.h"
#include "http/http.h"
#include "run/topics.h"
#include "service/log.h"
#include "service/stop.h"
#include "service/thread.h"

#include <stdlib.h>

struct runner {
    struct run_order order; /* no pipeline for one that was not chosen */
    int claim;
    pthread_t thread;
    bool has_thread;
};

/* A runner for each pipeline of the config. */
struct team {
    const struct config *config;
    struct meters meters;
    struct routers routers;
    struct runner *runners;
    size_t size;
    bool once;
};

static void choose(struct team *team, const struct pipeline *pipeline)
{
    struct meter *meter = meter_of(&team->meters, pipeline->normalizer);
    meter->name = pipeline->name;
    team->runners[pipeline - team->config->pipelines].order =
        (struct run_order){team->config, pipeline, meter, team->once, stop_flag(), NULL};
}

static bool choose_all(struct team *team, struct problem *problem)
{
    bool has_any = false;
    for (size_t i = 0; i < team->size; i++) {
        if (team->config->pipelines[i].normalizer != NULL) {
            choose(team, &team->config->pipelines[i]);
            has_any = true;
        }
    }
    if (!has_any) {
        problem_set(problem, "%s has no pipeline of ours to run", team->config->file);
    }
    return has_any;
}

static bool assemble(struct team *team, const struct arguments *arguments, struct problem *problem)
{
    team->runners = calloc(team->config->pipeline_count + 1, sizeof *team->runners);
    if (!allocated(team->runners, problem) || !routers_make(&team->routers, problem) ||
        !meters_make(&team->meters, team->config, problem)) {
        return false;
    }
    for (; team->size < team->config->pipeline_count; team->size++) {
        team->runners[team->size].claim = -1;
    }
    for (size_t i = 0; i < arguments->operand_count; i++) {
        const struct pipeline *pipeline =
            command_find_pipeline(team->config, arguments->operands[i], problem);
        if (pipeline == NULL) {
            return false;
        }
        choose(team, pipeline);
    }
    return arguments->operand_count > 0 || choose_all(team, problem);
}

static bool claim_all(struct team *team, struct problem *problem)
{
    for (struct runner *runner = team->runners; runner < team->runners + team->size; runner++) {
        const struct pipeline *pipeline = runner->order.pipeline;
        if (pipeline != NULL &&
            !state_claim(team->config, &(struct keeper){KEEPER_RUN, pipeline->name, NULL},
                         &runner->claim, problem)) {
            return false;
        }
    }
    return true;
}

static void announce(const struct config *config, const struct pipeline *pipeline)
{
    log_line("%s: reads %s, and writes %s, %s and %s, %s%s", pipeline->name, pipeline->input,
             pipeline->output, pipeline->errors, pipeline->jitter,
             config->uses_kafka ? "on Kafka" : "as .jsonl files in ",
             config->uses_kafka ? "" : config->data_dir);
}

static void report_failure(const struct runner *runner, const struct problem *problem)
{
    runner->order.meter->has_failed = true;
    log_line("%s has stopped: %s", runner->order.pipeline->name, problem->message);
}

static void *work(void *argument)
{
    const struct runner *runner = argument;
    struct problem problem;
    if (!run_pipeline(runner->order, &problem)) {
        report_failure(runner, &problem);
    }
    return NULL;
}

static void start(struct runner *runner)
{
    announce(runner->order.config, runner->order.pipeline);
    runner->has_thread = thread_start(&runner->thread, work, runner);
    if (!runner->has_thread) {
        struct problem problem;
        problem_from_errno(&problem, "start", "a thread");
        report_failure(runner, &problem);
    }
}

/* With --once, a pipeline runs after those that feed it, so that their results are within its end.
 * Returns whether there are later waves. */
static bool run_wave(struct team *team, size_t wave)
{
    struct runner *end = team->runners + team->size;
    bool has_later = false;
    for (struct runner *runner = team->runners; runner < end; runner++) {
        if (runner->order.pipeline != NULL) {
            size_t own_wave = team->once ? runner->order.pipeline->depth : 0;
            has_later |= own_wave > wave;
            if (own_wave == wave) {
                start(runner);
            }
        }
    }
    for (struct runner *runner = team->runners; runner < end; runner++) {
        if (runner->has_thread) {
            thread_join(runner->thread);
            runner->has_thread = false;
        }
    }
    return has_later;
}

static void start_routers(struct team *team)
{
    for (struct runner *runner = team->runners; runner < team->runners + team->size; runner++) {
        const struct pipeline *pipeline = runner->order.pipeline;
        if (pipeline != NULL && pipeline->router != NULL) {
            runner->order.switchboard = routers_start(&team->routers, pipeline->router);
        }
    }
}

static enum exit_status sum_up(const struct team *team, bool has_failed)
{
    bool has_rejected = false;
    for (size_t i = 0; i < team->size; i++) {
        const struct meter *meter = team->runners[i].order.meter;
        if (meter != NULL) {
            struct buf counts = {0};
            tally_describe(&meter->tally, &counts);
            log_line("%s: %.*s", meter->name, (int)counts.size, buf_text(&counts).data);
            buf_free(&counts);
            has_failed |= meter->has_failed;
            has_rejected |=
                meter->tally.rejected + meter->tally.undelivered + meter->tally.routes_refused > 0;
        }
    }
    if (has_failed) {
        return EXIT_TROUBLE;
    }
    return has_rejected && team->once ? EXIT_SOME_REJECTED : EXIT_ALL_WELL;
}

static enum exit_status run_team(struct team *team, const struct arguments *arguments)
{
    struct problem problem;
    struct MHD_Daemon *server = NULL;
    if (!assemble(team, arguments, &problem) || !topics_check(team->config, &problem) ||
        !claim_all(team, &problem) || stop_install(&problem) < 0 ||
        !command_serve_metrics(arguments, &team->meters, &server, &problem)) {
        return command_fail(&problem);
    }
    start_routers(team);
    if (team->once) {
        /* A pipeline may read their events. */
        (void)routers_join(&team->routers);
    }
    for (size_t wave = 0; run_wave(team, wave) && !*stop_flag(); wave++) {
    }
    stop_request();
    bool has_failed = !routers_join(&team->routers);
    http_stop(server);
    return sum_up(team, has_failed);
}

static enum exit_status run_configured(const struct config *config,
                                       const struct arguments *arguments)
{
    struct team team = {.config = config, .once = arguments->options[OPTION_ONCE] != NULL};
    team.routers = (struct routers){.config = config, .once = team.once};
    enum exit_status status = run_team(&team, arguments);
    for (size_t i = 0; i < team.size; i++) {
        state_release(team.runners[i].claim);
    }
    free(team.runners);
    routers_free(&team.routers);
    meters_free(&team.meters);
    return status;
}

static enum exit_status run_run(const struct arguments *arguments)
{
    return command_with_config(arguments, run_configured);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run pipelines, from their input topics to their outputs",
    .operands = " [PIPELINE...]",
    .options = 1U << OPTION_CONFIG | 1U << OPTION_ONCE | 1U << OPTION_METRICS,
    .details =
        "Runs the named pipelines, or all, from their stored positions on. Topics are files\n"
        "in data_dir, or Kafka's if the config has [loadnorm.kafka]. SIGTERM finishes what\n"
        "was read and stores the positions.\n",
    .examples = "  loadnorm run -c config/config.ini\n"
                "  loadnorm run --once reality_network_updates_1\n",
    .run = run_run,
};
