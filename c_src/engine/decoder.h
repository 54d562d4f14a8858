/* From a record as it was read to its message, through its envelope if it has one. */
#pragma once

#include "schema/normalize.h"
#include "topic/envelope.h"

/* Start with the first three fields set. It belongs to one thread. */
struct decoder {
    const struct normalizer *normalizer;
    bool reads_envelopes;
    bool reads_kafka;
    struct tape tape;
    struct envelope_reader envelopes;
};

enum result_status {
    RESULT_MESSAGE,
    RESULT_REJECTED,
    RESULT_TOMBSTONE,
};

/* The size of the largest record that is worth reading. */
size_t decoder_limit(const struct decoder *decoder);

/* A valid envelope's record replaces `*record`. Both it and the message last until the next call.
 */
enum result_status decode(struct decoder *decoder, struct record *record, struct message *message,
                          struct error *error);

void decoder_free(struct decoder *decoder);

/* Gives back what an unusually large record took. */
void decoder_trim(struct decoder *decoder);
