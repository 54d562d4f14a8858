/* A router's rules, kept up to date from its control topic. */
#pragma once

#include "os/log.h"
#include "router/rules.h"
#include "topic/source.h"

#include <pthread.h>

struct rule_store {
    struct rules rules;
    struct table decisions;
    pthread_rwlock_t lock; /* on the rules */
    /* Held through an update, and for `control`, `reader` and the failures. */
    pthread_mutex_t updating;
    /* An update has records to apply. Readers then queue on `updating`, or it could starve. */
    atomic_bool is_wanted;
    /* The rules are no longer kept up to date, so nothing may be routed by them. */
    atomic_bool is_broken;
    /* Records that have no effect are not logged. */
    bool is_quiet;
    struct control control;
    struct reader *reader;
    /* The records that were sound but did not apply, by offset. */
    struct failure *failures;
    size_t failure_count;
    size_t failure_capacity;
    struct rate_limit complaints;
};

/* Free the rule store after this, whatever follows. */
void rule_store_init(struct rule_store *book, const struct config *config,
                     const struct router *router);

/* How the control topic is read. Kafka's reader gets `cancellation`, which must outlast it. */
struct reading rule_store_reading(const struct rule_store *book, struct cancellation *cancellation);

/* Reads the topic from its beginning to where it ends now. Fails at a stop. */
bool rule_store_load(struct rule_store *book, struct cancellation *cancellation,
                     struct error *error);

/* Applies what has come since, without waiting for more. Any thread may call it. */
bool rule_store_update(struct rule_store *book, struct error *error);

/* The rules stay as they are between these two. */
void rule_store_hold(struct rule_store *book);
void rule_store_release(struct rule_store *book);

/* How far it has been read. */
int64_t rule_store_offset(struct rule_store *book);

/* What became of the sound record at an offset that has been read. */
enum rule_outcome rule_store_outcome(struct rule_store *book, int64_t offset);

void rule_store_free(struct rule_store *book);
