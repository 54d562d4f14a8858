/* What a run has made of its records, and has yet to send. */
#pragma once

#include "engine/step.h"
#include "os/log.h"
#include "topic/topic_map.h"
#include "topic/writer.h"

struct output_buffer {
    const struct pipeline *pipeline;
    struct record_buffer results;
    struct record_buffer jitter;
    struct record_buffer letters;
    struct record_buffer short_letters;
    /* Records for each destination of a rule, and about their size. */
    struct topic_map routed;
    size_t routed_size;
    struct rate_limit refusal_log;
};

struct output_buffer output_make(const struct pipeline *pipeline);

void output_add_result(struct output_buffer *output, const struct step *step,
                       const struct verdict *verdict);
void output_add_jitter(struct output_buffer *output, const struct verdict *verdict);
void output_add_letter(struct output_buffer *output, const struct verdict *verdict);

/* Whoever adds to them adds to `routed_size`. Returns NULL with an error. */
struct record_buffer *output_buffer_for(struct output_buffer *output, const char *destination,
                                        struct error *error);

static inline size_t output_size(const struct output_buffer *output)
{
    return record_buffer_size(&output->results) + record_buffer_size(&output->jitter) +
           record_buffer_size(&output->letters) + output->routed_size;
}

/* Sends everything, and what a topic refuses as a dead letter. Fails if that is refused too. */
bool output_send(struct output_buffer *output, struct writer *writer, struct counters *counters,
                 struct error *error);

void output_free(struct output_buffer *output);
