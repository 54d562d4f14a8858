/* A subscriber's batch while it is gathered, and as a term. */
#pragma once

#include "beam/node/options.h"
#include "engine/step.h"
#include "topic/source.h"

struct term_list {
    struct buf terms;
    size_t count;
};

/* Start with the first two fields set. */
struct bundle {
    const struct feed_options *options;
    const char *node;
    struct term_list messages;
    struct term_list errors;
    struct term_list jitter;
    struct buf origins; /* of rows: a 32-bit partition and a 64-bit offset for each */
};

void bundle_add(struct bundle *bundle, const struct step *step, const struct verdict *verdict);

static inline size_t bundle_size(const struct bundle *bundle)
{
    return bundle->messages.terms.size + bundle->errors.terms.size + bundle->jitter.terms.size;
}

/* Appends `%Loadnorm.Batch{}`, and empties the bundle. For rows it appends a binary instead, of
 * `{Batch, Module, Names, From, Topic, Origins}` with rows as the batch's messages. */
void bundle_write(struct bundle *bundle, struct reader *reader, struct buf *out);

void bundle_free(struct bundle *bundle);
