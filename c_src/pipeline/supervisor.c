#include "pipeline/supervisor.h"

#include "os/log.h"
#include "os/resources.h"
#include "os/signals.h"
#include "os/thread.h"
#include "pipeline/run.h"
#include "topic/backend.h"
#include "topic/file/state.h"

#include <stdlib.h>

struct runner {
    struct run_order order; /* no pipeline for one that was not chosen */
    int claim;
    pthread_t thread;
    bool has_thread;
};

bool team_make(struct team *team, const struct config *config, bool once, struct error *error)
{
    *team = (struct team){.config = config,
                          .once = once,
                          .routers = {.config = config, .once = once},
                          .runners = calloc(config->pipeline_count + 1, sizeof *team->runners)};
    for (; team->runners != NULL && team->size < config->pipeline_count; team->size++) {
        team->runners[team->size].claim = -1;
    }
    return allocated(team->runners, error) && routers_make(&team->routers, error) &&
           meters_make(&team->meters, config, error);
}

void team_choose(struct team *team, const struct pipeline *pipeline)
{
    struct meter *meter = meter_of(&team->meters, pipeline->normalizer);
    meter->name = pipeline->name;
    team->runners[pipeline - team->config->pipelines].order =
        (struct run_order){team->config, pipeline, meter, team->once, stop_flag(), NULL};
}

static bool check_descriptors(const struct team *team, struct error *error)
{
    /* A reader and a writer, and on files also the errors and the jitter, or the claim. */
    size_t client = topics_descriptors(team->config);
    size_t needed = team->config->router_count * (3 * client + 2);
    for (size_t i = 0; i < team->size; i++) {
        needed += team->runners[i].order.pipeline != NULL ? 2 * client + 2 : 0;
    }
    return resources_check_descriptors(needed, "these pipelines", error);
}

bool team_claim(struct team *team, struct error *error)
{
    if (!resources_prepare(error) || !check_descriptors(team, error)) {
        return false;
    }
    for (struct runner *runner = team->runners; runner < team->runners + team->size; runner++) {
        const struct pipeline *pipeline = runner->order.pipeline;
        if (pipeline != NULL &&
            !state_claim(team->config, &(struct keeper){KEEPER_RUN, pipeline->name, NULL},
                         &runner->claim, error)) {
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

static void report_failure(const struct runner *runner, const struct error *error)
{
    runner->order.meter->has_failed = true;
    log_line("%s has stopped: %s", runner->order.pipeline->name, error->message);
}

static void *work(void *argument)
{
    const struct runner *runner = argument;
    struct error error;
    if (!run_pipeline(runner->order, &error)) {
        report_failure(runner, &error);
    }
    return NULL;
}

static void start(struct runner *runner)
{
    announce(runner->order.config, runner->order.pipeline);
    runner->has_thread = thread_start(&runner->thread, work, runner);
    if (!runner->has_thread) {
        struct error error;
        error_from_errno(&error, "start", "a thread");
        report_failure(runner, &error);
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

static enum outcome sum_up(const struct team *team, bool has_failed)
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
        return OUTCOME_STOPPED;
    }
    return has_rejected ? OUTCOME_DEAD_LETTERS : OUTCOME_CLEAN;
}

enum outcome team_run(struct team *team)
{
    start_routers(team);
    if (team->once) {
        /* A pipeline may read their events. */
        (void)routers_join(&team->routers);
    }
    for (size_t wave = 0; run_wave(team, wave) && !*stop_flag(); wave++) {
    }
    stop_request();
    return sum_up(team, !routers_join(&team->routers));
}

void team_free(struct team *team)
{
    for (size_t i = 0; i < team->size; i++) {
        state_release(team->runners[i].claim);
    }
    free(team->runners);
    routers_free(&team->routers);
    meters_free(&team->meters);
}
