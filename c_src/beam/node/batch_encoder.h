/* A subscriber's batch while it is gathered, and as a term. */
#pragma once

#include "beam/node/options.h"
#include "engine/sink.h"

struct term_list {
    struct buf terms;
    size_t count;
};

/* It starts as zeros. */
struct batch_encoder {
    struct term_list messages;
    struct term_list errors;
    struct term_list jitter;
    struct buf origins; /* of rows: a 32-bit partition and a 64-bit offset for each */
};

/* Appends the term for a message or a rejection. */
void batch_encoder_render(const struct subscription_options *options, const struct decoder *decoder,
                          struct buf *out);

void batch_encoder_add(struct batch_encoder *encoder, const struct result *result,
                       const struct jitter *jitter);

static inline size_t batch_encoder_size(const struct batch_encoder *encoder)
{
    return encoder->messages.terms.size + encoder->errors.terms.size + encoder->jitter.terms.size;
}

/* Appends `%Loadnorm.Batch{}`, and empties the encoder. For rows it appends a binary instead, of
 * `{Batch, Module, Names, From, Topic, Origins}` with rows as the batch's messages. `receipt` is a
 * term. */
void batch_encoder_write(struct batch_encoder *encoder, const struct subscription_options *options,
                         const char *node, struct text receipt, struct buf *out);

void batch_encoder_free(struct batch_encoder *encoder);
