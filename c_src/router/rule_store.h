/* A router's rules, kept up to date from its control topic. */
#pragma once

#include "os/log.h"
#include "router/rules.h"
#include "topic/backend.h"

enum rule_store_state {
    RULES_LOADING,
    RULES_READY,
    /* They are no longer kept up to date, so nothing may be routed by them. */
    RULES_STOPPED,
};

struct rule_store {
    struct backend *backend;
    const struct router *router;
    /* Of the thread that loads it. New control records wake that. */
    struct cancellation *cancellation;
    _Atomic enum rule_store_state state;
    /* Records that have no effect are not logged. */
    bool is_quiet;

    pthread_rwlock_t lock; /* on these two */
    struct rules rules;
    bool is_out_of_memory;
    /* An update has records to apply. Readers then queue on `updating`, or it could starve. */
    atomic_bool is_wanted;
    /* When to update again although nothing has woken us. */
    _Atomic int64_t update_due_ms;

    pthread_mutex_t updating; /* held through an update, and for the rest */
    struct source *source;
    struct control control;
    struct table decisions;
    struct table failures; /* the records that were valid but did not apply, by offset */
    struct rate_limit complaints;
};

/* Free the store after this, whatever follows. */
void rule_store_init(struct rule_store *store, struct backend *backend, const struct router *router,
                     struct cancellation *cancellation);

/* How the control topic is read. */
struct source_options rule_store_options(const struct rule_store *store);

/* Reads the topic from its beginning to where it ends now. Fails at a stop. */
bool rule_store_load(struct rule_store *store, struct error *error);

/* Applies what has come since, without waiting for more. On a back end that is sequential, any
 * thread may call it. */
bool rule_store_update(struct rule_store *store, struct error *error);

/* The rules stay as they are until they are released. NULL if memory ran out for them. */
const struct rules *rule_store_hold(struct rule_store *store);
void rule_store_release(struct rule_store *store);

/* Waits until the valid record at this offset has been applied, and says what became of it. */
bool rule_store_await(struct rule_store *store, int64_t offset, enum rule_outcome *outcome,
                      struct error *error);

void rule_store_free(struct rule_store *store);
