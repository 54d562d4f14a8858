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
struct batch_encoder {
    const struct feed_options *options;
    const char *node;
    struct term_list messages;
    struct term_list errors;
    struct term_list jitter;
    struct buf origins; /* of rows: a 32-bit partition and a 64-bit offset for each */
};

void batch_encoder_add(struct batch_encoder *batch_encoder, const struct step *step,
                       const struct verdict *verdict);

static inline size_t batch_encoder_size(const struct batch_encoder *batch_encoder)
{
    return batch_encoder->messages.terms.size + batch_encoder->errors.terms.size +
           batch_encoder->jitter.terms.size;
}

/* Appends `%Loadnorm.Batch{}`, and empties the batch. For rows it appends a binary instead, of
 * `{Batch, Module, Names, From, Topic, Origins}` with rows as the batch's messages. */
void batch_encoder_write(struct batch_encoder *batch_encoder, struct reader *reader,
                         struct buf *out);

void batch_encoder_free(struct batch_encoder *batch_encoder);
