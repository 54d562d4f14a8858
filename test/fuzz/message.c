/* The scanner, the checker and the emitters, with each built-in schema, and the envelope reader. */
#include "support.h"

#include "topic/envelope.h"

static void exercise_payload(const struct normalizer *normalizer, struct text payload)
{
    struct tape tape = {0};
    struct message message;
    struct error error;
    if (!normalize_payload(normalizer, &tape, payload, &message, &error)) {
        require_harmless(error.message);
        require(error.offset == NO_OFFSET || error.offset <= payload.size);
    }
    tape_free(&tape);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct config *config = shared_config();
    struct text raw = {(const char *)data, size};
    for (size_t i = 0; i < builtin_schema_count; i++) {
        exercise(&config->normalizers[i], raw);
    }
    struct envelope_reader reader = {0};
    struct record record = {0};
    struct error error;
    if (!envelope_read(&reader, raw, &record, &error)) {
        require_harmless(error.message);
    } else if (record.payload.data != NULL) {
        exercise(config->normalizers, record.payload);
        exercise_payload(config->normalizers, record.payload);
    }
    envelope_reader_free(&reader);
    return 0;
}
