/* What the threads of a process have counted, for metrics and status. Any thread may call these. */
#pragma once

#include "config/config.h"
#include "metrics/counters.h"
#include "os/cancellation.h"

#include <pthread.h>

/* The state of one reader of a pipeline's input: a run or a subscription. */
struct gauge {
    struct gauge *next;
    const struct patience *patience;
    _Atomic int64_t lag;
};

struct meter {
    const char *name; /* NULL for one that this process does not use */
    pthread_mutex_t lock;
    struct tally tally;
    struct gauge *gauges;
    atomic_bool has_failed;
};

/* One for each of a config's normalizers. */
struct meters {
    struct arena arena;
    const struct config *config;
    struct meter *items;
    size_t count;
};

/* Free the meters whether or not this succeeds. */
bool meters_make(struct meters *meters, const struct config *config, struct error *error);
void meters_free(struct meters *meters);

/* Names the meter of each pipeline and of each built-in schema, for a process that serves all. */
bool meters_use_all(struct meters *meters, struct error *error);

static inline struct meter *meter_of(const struct meters *meters,
                                     const struct normalizer *normalizer)
{
    return &meters->items[normalizer - meters->config->normalizers];
}

/* Moves the counts out of `tally`. */
void meter_take(struct meter *meter, struct tally *tally);

void meter_attach(struct meter *meter, struct gauge *gauge);
void meter_detach(struct meter *meter, struct gauge *gauge);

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
    struct tally tally;
};

/* Of the meters that have a name. Free `items`, which is NULL when memory ran out. */
struct snapshots {
    struct snapshot *items;
    size_t count;
    bool is_healthy;
};

struct snapshots meters_read(const struct meters *meters);
