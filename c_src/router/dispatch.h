/* Turns a pipeline's valid messages into records for the rules that they match. */
#pragma once

#include "pipeline/output_buffer.h"
#include "router/activity.h"
#include "router/matcher.h"
#include "router/rule_store.h"

/* Start with all but the last three fields set. It belongs to the pipeline's thread. */
struct dispatcher {
    struct rule_store *book;
    struct output_buffer *output;
    /* Called after each record, since one message may match any number of rules. */
    bool (*make_room)(void *context, struct error *error);
    void *context;
    struct matcher matcher;
    struct buf receivers;
    struct activity activity;
};

/* Fails once the router has stopped. A dispatcher of zeros has none. */
bool dispatcher_check(const struct dispatcher *dispatcher, struct error *error);

/* `record` is that of the message on the step's tape. */
bool dispatch(struct dispatcher *dispatcher, struct step *step, const struct record *record,
              struct error *error);

void dispatcher_free(struct dispatcher *dispatcher);
