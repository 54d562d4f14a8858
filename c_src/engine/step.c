#include "engine/step.h"

#include "base/clock.h"

struct step step_make(const struct config *config, const struct pipeline *pipeline)
{
    /* Kafka's records bring their own metadata. */
    bool reads_envelopes = pipeline->input_format == INPUT_ENVELOPE && !config->uses_kafka;
    return (struct step){.pipeline = pipeline,
                         .decoder = {.normalizer = pipeline->normalizer,
                                     .reads_envelopes = reads_envelopes,
                                     .reads_kafka = config->uses_kafka}};
}

static void apply_time_policy(const struct pipeline *pipeline, struct watermark *watermark,
                              bool was_adjusted, struct verdict *verdict)
{
    int64_t *timestamp = &verdict->message.timestamp;
    int64_t now = clock_epoch_ms();
    verdict->jitter = was_adjusted
                          ? (struct jitter){.action = DELAY_ADJUST, .timestamp = *timestamp}
                          : watermark_judge(watermark, pipeline, &verdict->record, *timestamp, now);
    if (verdict->jitter.action == DELAY_ADJUST) {
        *timestamp = watermark_adjust(watermark, &verdict->record, now);
    }
    if (verdict->jitter.action != DELAY_DISCARD) {
        watermark_advance(watermark, *timestamp);
    }
}

bool step_judge(struct step *step, struct watermark *watermark, bool was_adjusted,
                struct verdict *verdict, struct error *error)
{
    /* The origin is where we read the record, whatever its envelope says of its past. */
    struct origin origin = verdict->record.origin;
    verdict->status = decode(&step->decoder, &verdict->record, &verdict->message, &verdict->error);
    verdict->record.origin = origin;
    verdict->jitter.action = DELAY_PASS;
    if (verdict->status == RESULT_REJECTED) {
        if (verdict->error.code == ERROR_UNAVAILABLE) {
            error_fail(error, "out of memory");
            return false;
        }
        verdict->record =
            record_within(verdict->record, step->pipeline->normalizer->max_message_bytes);
    } else if (verdict->status == RESULT_MESSAGE && verdict->message.has_timestamp &&
               (step->pipeline->delay_policy != DELAY_PASS || was_adjusted)) {
        apply_time_policy(step->pipeline, watermark, was_adjusted, verdict);
    }
    return true;
}

void step_count(struct step *step, const struct verdict *verdict)
{
    struct counters *counters = &step->counters;
    if (verdict->status == RESULT_MESSAGE) {
        counters_message(counters, &step->decoder.tape, &verdict->message);
        counters->adjusted += verdict->jitter.action == DELAY_ADJUST;
        counters->discarded += verdict->jitter.action == DELAY_DISCARD;
    } else if (verdict->status == RESULT_REJECTED) {
        counters_error(counters, &verdict->error);
    } else {
        counters->tombstones++;
    }
}

void step_free(struct step *step)
{
    decoder_free(&step->decoder);
}
