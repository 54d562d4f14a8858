#include "metrics/registry.h"

#include "os/thread.h"

#include <stdlib.h>

const struct figure_name figure_names[FIGURE_COUNT] = {
    [FIGURE_IN] = {"in", "Records read"},
    [FIGURE_OUT] = {"out", "Messages passed on"},
    [FIGURE_ADJUSTED] = {"adjusted", "Messages whose timestamp was adjusted"},
    [FIGURE_DISCARDED] = {"discarded", "Messages withheld for a big delay"},
    [FIGURE_UNDELIVERED] = {"undelivered", "Results that the output topic refused"},
    [FIGURE_TOMBSTONES] = {"tombstones", "Records skipped for a null payload"},
    [FIGURE_ROUTED] = {"routed", "Records written for rules"},
    [FIGURE_ROUTES_REFUSED] = {"routes_refused", "Records that a rule's topic refused"},
    [FIGURE_UNMATCHED] = {"unmatched", "Messages that matched no rule"},
    [FIGURE_LAG] = {"lag",
                    "How far the slowest reader is behind: records on Kafka, bytes in a file"},
    [FIGURE_READERS] = {"readers", "Runs and subscriptions that read the input"},
};

const char *const health_words[] = {
    [HEALTH_OK] = "ok", [HEALTH_WAITING] = "waiting", [HEALTH_STOPPED] = "stopped"};

bool meters_make(struct meters *meters, const struct config *config, struct error *error)
{
    *meters = (struct meters){.config = config, .count = config->normalizer_count};
    meters->items = arena_array(&meters->arena, meters->count, sizeof *meters->items);
    for (size_t i = 0; meters->items != NULL && i < meters->count; i++) {
        meters->items[i] = (struct meter){.lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return allocated(meters->items, error);
}

void meters_free(struct meters *meters)
{
    arena_free(&meters->arena);
}

bool meters_use_all(struct meters *meters, struct error *error)
{
    const struct config *config = meters->config;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (config->pipelines[i].normalizer != NULL) {
            meter_of(meters, config->pipelines[i].normalizer)->name = config->pipelines[i].name;
        }
    }
    for (size_t i = 0; i < builtin_schema_count; i++) {
        /* No pipeline has a colon in its name. */
        meters->items[i].name = arena_format(&meters->arena, "schema:%s", builtin_schemas[i].name);
        if (!allocated(meters->items[i].name, error)) {
            return false;
        }
    }
    return true;
}

void meter_take(struct meter *meter, struct tally *tally)
{
    mutex_lock(&meter->lock);
    tally_move(&meter->tally, tally);
    mutex_unlock(&meter->lock);
}

void meter_attach(struct meter *meter, struct gauge *gauge)
{
    mutex_lock(&meter->lock);
    gauge->next = meter->gauges;
    meter->gauges = gauge;
    mutex_unlock(&meter->lock);
}

void meter_detach(struct meter *meter, struct gauge *gauge)
{
    mutex_lock(&meter->lock);
    struct gauge **link = &meter->gauges;
    while (*link != gauge) {
        link = &(*link)->next;
    }
    *link = gauge->next;
    mutex_unlock(&meter->lock);
}

static void read_gauges(const struct gauge *gauge, struct snapshot *snapshot)
{
    for (uint64_t *figures = snapshot->figures; gauge != NULL; gauge = gauge->next) {
        uint64_t lag = (uint64_t)gauge->lag;
        figures[FIGURE_LAG] = lag > figures[FIGURE_LAG] ? lag : figures[FIGURE_LAG];
        figures[FIGURE_READERS]++;
        if (gauge->patience->is_waiting && snapshot->health == HEALTH_OK) {
            snapshot->health = HEALTH_WAITING;
        }
    }
}

static void read_meter(struct meter *meter, struct snapshot *snapshot)
{
    const struct tally *tally = &meter->tally;
    mutex_lock(&meter->lock);
    *snapshot = (struct snapshot){.name = meter->name,
                                  .health = meter->has_failed ? HEALTH_STOPPED : HEALTH_OK,
                                  .tally = *tally,
                                  .figures = {[FIGURE_IN] = tally_in(tally),
                                              [FIGURE_OUT] = tally_out(tally),
                                              [FIGURE_ADJUSTED] = tally->adjusted,
                                              [FIGURE_DISCARDED] = tally->discarded,
                                              [FIGURE_UNDELIVERED] = tally->undelivered,
                                              [FIGURE_TOMBSTONES] = tally->tombstones,
                                              [FIGURE_ROUTED] = tally->routed,
                                              [FIGURE_ROUTES_REFUSED] = tally->routes_refused,
                                              [FIGURE_UNMATCHED] = tally->unmatched}};
    read_gauges(meter->gauges, snapshot);
    mutex_unlock(&meter->lock);
}

struct snapshots meters_read(const struct meters *meters)
{
    struct snapshots all = {.items = calloc(meters->count, sizeof *all.items), .is_healthy = true};
    for (size_t i = 0; all.items != NULL && i < meters->count; i++) {
        if (meters->items[i].name != NULL) {
            read_meter(&meters->items[i], &all.items[all.count]);
            all.is_healthy &= all.items[all.count++].health == HEALTH_OK;
        }
    }
    return all;
}
