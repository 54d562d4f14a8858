/* What the threads of a process have counted, for metrics and status. Any thread may call these. */
#pragma once

#include "config/config.h"
#include "metrics/counters.h"
#include "os/cancellation.h"

#include <pthread.h>

/* The state of one reader of a pipeline's input: a run or a subscription. */
struct gauge {
    struct gauge *next;
    const struct cancellation *cancellation;
    _Atomic int64_t lag;
};

struct metrics {
    const char *name; /* NULL for one that this process does not use */
    pthread_mutex_t lock;
    struct counters counters;
    struct gauge *gauges;
    atomic_bool has_failed;
};

/* One for each of a config's normalizers. */
struct registry {
    struct arena arena;
    const struct config *config;
    struct metrics *items;
    size_t count;
};

/* Free the registry whether or not this succeeds. */
bool registry_init(struct registry *registry, const struct config *config, struct error *error);
void registry_free(struct registry *registry);

/* Names the metrics of each pipeline and of each built-in schema, for a process that serves all. */
bool registry_use_all(struct registry *registry, struct error *error);

static inline struct metrics *registry_find(const struct registry *registry,
                                            const struct normalizer *normalizer)
{
    return &registry->items[normalizer - registry->config->normalizers];
}

/* Moves the counts out of `counters`. */
void metrics_take(struct metrics *metrics, struct counters *counters);

void metrics_attach(struct metrics *metrics, struct gauge *gauge);
void metrics_detach(struct metrics *metrics, struct gauge *gauge);

enum figure {
    FIGURE_IN,
    FIGURE_OUT,
    FIGURE_ADJUSTED,
    FIGURE_DISCARDED,
    FIGURE_UNDELIVERED,
    FIGURE_TOMBSTONES,
    FIGURE_ROUTED,
    FIGURE_ROUTES_REFUSED,
    FIGURE_UNMATCHED,
    FIRST_GAUGE_FIGURE,
    FIGURE_LAG = FIRST_GAUGE_FIGURE,
    FIGURE_READERS,
    FIGURE_COUNT,
};

extern const struct figure_name {
    const char *name;
    const char *help;
} figure_names[FIGURE_COUNT];

enum health {
    HEALTH_OK,
    HEALTH_WAITING,
    HEALTH_STOPPED,
};

extern const char *const health_words[HEALTH_STOPPED + 1];

struct snapshot {
    const char *name;
    enum health health;
    uint64_t figures[FIGURE_COUNT];
    struct counters counters;
};

/* Of the registry that have a name. Free `items`, which is NULL when memory ran out. */
struct snapshots {
    struct snapshot *items;
    size_t count;
    bool is_healthy;
};

struct snapshots registry_read(const struct registry *registry);
