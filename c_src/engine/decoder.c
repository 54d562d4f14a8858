#include "engine/decoder.h"

#include "base/bounds.h"
#include "base/clock.h"

size_t examiner_limit(const struct examiner *examiner)
{
    size_t limit = examiner->normalizer->max_message_bytes;
    return examiner->reads_envelopes ? envelope_limit(limit) : limit;
}

enum finding examine(struct examiner *examiner, struct record *record, struct message *message,
                     struct error *error)
{
    if (record->unread_size > 0) {
        error_too_large(error, examiner->reads_envelopes ? "an envelope" : "a message",
                        record->unread_size, examiner_limit(examiner));
        return FOUND_FAULT;
    }
    if (examiner->reads_envelopes &&
        !envelope_read(&examiner->envelopes, record->payload, record, error)) {
        return FOUND_FAULT;
    }
    if (record->payload.data == NULL) {
        return FOUND_TOMBSTONE;
    }
    bool is_payload = examiner->reads_kafka || examiner->reads_envelopes;
    if (!(is_payload ? normalize_payload : normalize)(examiner->normalizer, &examiner->tape,
                                                      record->payload, message, error)) {
        return FOUND_FAULT;
    }
    if (!message->has_timestamp && record->has_received_at) {
        message->has_timestamp = record_receive_time(record, clock_epoch_ms(), &message->timestamp);
    }
    return FOUND_MESSAGE;
}

void examiner_free(struct examiner *examiner)
{
    tape_free(&examiner->tape);
    envelope_reader_free(&examiner->envelopes);
}

void examiner_trim(struct examiner *examiner)
{
    tape_trim(&examiner->tape);
    if (examiner->envelopes.tape.byte_capacity > KEPT_BUFFER_BYTES) {
        envelope_reader_free(&examiner->envelopes);
    }
}
