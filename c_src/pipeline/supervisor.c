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

bool supervisor_make(struct supervisor *supervisor, const struct config *config, bool once,
                     struct error *error)
{
    *supervisor = (struct supervisor){
        .config = config,
        .once = once,
        .routers = {.config = config, .once = once},
        .runners = calloc(config->pipeline_count + 1, sizeof *supervisor->runners)};
    for (; supervisor->runners != NULL && supervisor->size < config->pipeline_count;
         supervisor->size++) {
        supervisor->runners[supervisor->size].claim = -1;
    }
    return allocated(supervisor->runners, error) && routers_make(&supervisor->routers, error) &&
           registry_init(&supervisor->registry, config, error);
}

void supervisor_choose(struct supervisor *supervisor, const struct pipeline *pipeline)
{
    struct metrics *metrics = registry_find(&supervisor->registry, pipeline->normalizer);
    metrics->name = pipeline->name;
    supervisor->runners[pipeline - supervisor->config->pipelines].order = (struct run_order){
        supervisor->config, pipeline, metrics, supervisor->once, stop_flag(), NULL};
}

static bool check_descriptors(const struct supervisor *supervisor, struct error *error)
{
    /* A reader and a writer, and on files also the errors and the jitter, or the claim. */
    size_t client = topics_descriptors(supervisor->config);
    size_t needed = supervisor->config->router_count * (3 * client + 2);
    for (size_t i = 0; i < supervisor->size; i++) {
        needed += supervisor->runners[i].order.pipeline != NULL ? 2 * client + 2 : 0;
    }
    return resources_check_descriptors(needed, "these pipelines", error);
}

bool supervisor_claim(struct supervisor *supervisor, struct error *error)
{
    if (!resources_prepare(error) || !check_descriptors(supervisor, error)) {
        return false;
    }
    for (struct runner *runner = supervisor->runners;
         runner < supervisor->runners + supervisor->size; runner++) {
        const struct pipeline *pipeline = runner->order.pipeline;
        if (pipeline != NULL &&
            !state_claim(supervisor->config,
                         &(struct position_owner){OWNER_RUN, pipeline->name, NULL}, &runner->claim,
                         error)) {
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
    runner->order.metrics->has_failed = true;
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
static bool run_wave(struct supervisor *supervisor, size_t wave)
{
    struct runner *end = supervisor->runners + supervisor->size;
    bool has_later = false;
    for (struct runner *runner = supervisor->runners; runner < end; runner++) {
        if (runner->order.pipeline != NULL) {
            size_t own_wave = supervisor->once ? runner->order.pipeline->depth : 0;
            has_later |= own_wave > wave;
            if (own_wave == wave) {
                start(runner);
            }
        }
    }
    for (struct runner *runner = supervisor->runners; runner < end; runner++) {
        if (runner->has_thread) {
            thread_join(runner->thread);
            runner->has_thread = false;
        }
    }
    return has_later;
}

static void start_routers(struct supervisor *supervisor)
{
    for (struct runner *runner = supervisor->runners;
         runner < supervisor->runners + supervisor->size; runner++) {
        const struct pipeline *pipeline = runner->order.pipeline;
        if (pipeline != NULL && pipeline->router != NULL) {
            runner->order.control_consumer = routers_start(&supervisor->routers, pipeline->router);
        }
    }
}

static enum outcome sum_up(const struct supervisor *supervisor, bool has_failed)
{
    bool has_rejected = false;
    for (size_t i = 0; i < supervisor->size; i++) {
        const struct metrics *metrics = supervisor->runners[i].order.metrics;
        if (metrics != NULL) {
            struct buf counts = {0};
            counters_describe(&metrics->counters, &counts);
            log_line("%s: %.*s", metrics->name, (int)counts.size, buf_text(&counts).data);
            buf_free(&counts);
            has_failed |= metrics->has_failed;
            has_rejected |= metrics->counters.rejected + metrics->counters.undelivered +
                                metrics->counters.routes_refused >
                            0;
        }
    }
    if (has_failed) {
        return OUTCOME_STOPPED;
    }
    return has_rejected ? OUTCOME_DEAD_LETTERS : OUTCOME_CLEAN;
}

enum outcome supervisor_run(struct supervisor *supervisor)
{
    start_routers(supervisor);
    if (supervisor->once) {
        /* A pipeline may read their events. */
        (void)routers_join(&supervisor->routers);
    }
    for (size_t wave = 0; run_wave(supervisor, wave) && !*stop_flag(); wave++) {
    }
    stop_request();
    return sum_up(supervisor, !routers_join(&supervisor->routers));
}

void supervisor_free(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->size; i++) {
        state_release(supervisor->runners[i].claim);
    }
    free(supervisor->runners);
    routers_free(&supervisor->routers);
    registry_free(&supervisor->registry);
}
