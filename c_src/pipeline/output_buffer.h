/* What a run has made of its records, and has yet to send. */
#pragma once

#include "engine/step.h"
#include "os/log.h"
#include "topic/topic_map.h"
#include "topic/writer.h"

struct outbox {
    const struct pipeline *pipeline;
    struct parcels results;
    struct parcels jitter;
    struct parcels letters;
    struct parcels short_letters;
    /* Parcels for each destination of a rule, and about their size. */
    struct roster routed;
    size_t routed_size;
    struct ration refusal_log;
};

struct outbox outbox_make(const struct pipeline *pipeline);

void outbox_add_result(struct outbox *outbox, const struct step *step,
                       const struct verdict *verdict);
void outbox_add_jitter(struct outbox *outbox, const struct verdict *verdict);
void outbox_add_letter(struct outbox *outbox, const struct verdict *verdict);

/* Whoever adds to them adds to `routed_size`. Returns NULL with an error. */
struct parcels *outbox_parcels_for(struct outbox *outbox, const char *destination,
                                   struct error *error);

static inline size_t outbox_size(const struct outbox *outbox)
{
    return parcels_size(&outbox->results) + parcels_size(&outbox->jitter) +
           parcels_size(&outbox->letters) + outbox->routed_size;
}

/* Sends everything, and what a topic refuses as a dead letter. Fails if that is refused too. */
bool outbox_send(struct outbox *outbox, struct writer *writer, struct tally *tally,
                 struct error *error);

void outbox_free(struct outbox *outbox);
