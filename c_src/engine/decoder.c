#include "engine/decoder.h"

#include "base/bounds.h"
#include "base/clock.h"

size_t decoder_limit(const struct decoder *decoder)
{
    size_t limit = decoder->normalizer->max_message_bytes;
    return decoder->reads_envelopes ? envelope_limit(limit) : limit;
}

enum result_status decode(struct decoder *decoder, struct record *record, struct message *message,
                          struct error *error)
{
    if (record->unread_size > 0) {
        error_too_large(error, decoder->reads_envelopes ? "an envelope" : "a message",
                        record->unread_size, decoder_limit(decoder));
        return RESULT_REJECTED;
    }
    if (decoder->reads_envelopes &&
        !envelope_read(&decoder->envelopes, record->payload, record, error)) {
        return RESULT_REJECTED;
    }
    if (record->payload.data == NULL) {
        return RESULT_TOMBSTONE;
    }
    bool is_payload = decoder->reads_kafka || decoder->reads_envelopes;
    if (!(is_payload ? normalize_payload : normalize)(decoder->normalizer, &decoder->tape,
                                                      record->payload, message, error)) {
        return RESULT_REJECTED;
    }
    if (!message->has_timestamp && record->has_received_at) {
        message->has_timestamp = record_receive_time(record, clock_epoch_ms(), &message->timestamp);
    }
    return RESULT_MESSAGE;
}

void decoder_free(struct decoder *decoder)
{
    tape_free(&decoder->tape);
    envelope_reader_free(&decoder->envelopes);
}

void decoder_trim(struct decoder *decoder)
{
    tape_trim(&decoder->tape);
    if (decoder->envelopes.tape.byte_capacity > KEPT_BUFFER_BYTES) {
        envelope_reader_free(&decoder->envelopes);
    }
}
