/* A router's rules, kept up to date from its control topic by one thread. */
#pragma once

#include "route/rules.h"
#include "service/log.h"
#include "topic/reader.h"

#include <pthread.h>

struct rulebook {
    struct rules rules;
    /* Other threads hold it for reading while they use the rules. */
    pthread_rwlock_t lock;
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
bool rulebook_load(struct rulebook *book, struct patience *patience, struct problem *problem);

/* Applies what has come since, without waiting. */
bool rulebook_update(struct rulebook *book, struct problem *problem);

/* How far it has been read. */
static inline int64_t rulebook_offset(const struct rulebook *book)
{
    return book->reader->cursors->next.offset;
}

/* What became of the sound record at an offset that has been read. */
enum ruling rulebook_ruling(const struct rulebook *book, int64_t offset);

void rulebook_free(struct rulebook *book);
