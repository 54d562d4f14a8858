/* A router's rules, kept up to date from its control topic. */
#pragma once

#include "os/log.h"
#include "router/rules.h"
#include "topic/source.h"

#include <pthread.h>

struct rulebook {
    struct rules rules;
    struct table precedents;
    pthread_rwlock_t lock; /* on the rules */
    /* Held through an update, and for `control`, `reader` and the setbacks. */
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
    struct setback *setbacks;
    size_t setback_count;
    size_t setback_capacity;
    struct ration complaints;
};

/* Free the rulebook after this, whatever follows. */
void rulebook_init(struct rulebook *book, const struct config *config, const struct router *router);

/* How the control topic is read. Kafka's reader gets `patience`, which must outlast it. */
struct reading rulebook_reading(const struct rulebook *book, struct patience *patience);

/* Reads the topic from its beginning to where it ends now. Fails at a stop. */
bool rulebook_load(struct rulebook *book, struct patience *patience, struct error *error);

/* Applies what has come since, without waiting for more. Any thread may call it. */
bool rulebook_update(struct rulebook *book, struct error *error);

/* The rules stay as they are between these two. */
void rulebook_hold(struct rulebook *book);
void rulebook_release(struct rulebook *book);

/* How far it has been read. */
int64_t rulebook_offset(struct rulebook *book);

/* What became of the sound record at an offset that has been read. */
enum ruling rulebook_ruling(struct rulebook *book, int64_t offset);

void rulebook_free(struct rulebook *book);
