/* From a record as it was read to its message, through its envelope if it has one. */
#pragma once

#include "schema/normalize.h"
#include "topic/envelope.h"

/* Start with the first three fields set. It belongs to one thread. */
struct examiner {
    const struct normalizer *normalizer;
    bool reads_envelopes;
    bool reads_kafka;
    struct tape tape;
    struct envelope_reader envelopes;
};

enum finding {
    FOUND_MESSAGE,
    FOUND_FAULT,
    FOUND_TOMBSTONE,
};

/* The size of the largest record that is worth reading. */
size_t examiner_limit(const struct examiner *examiner);

/* A valid envelope's record replaces `*record`. Both it and the message last until the next call.
 */
enum finding examine(struct examiner *examiner, struct record *record, struct message *message,
                     struct error *error);

void examiner_free(struct examiner *examiner);

/* Gives back what an unusually large record took. */
void examiner_trim(struct examiner *examiner);
