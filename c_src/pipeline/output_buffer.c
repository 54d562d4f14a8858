#include "pipeline/output_buffer.h"

#include "topic/lines.h"
#include "topic/recognize.h"

#include <inttypes.h>

/* The memory for more destinations than this is given back after each batch. */
enum {
    KEPT_DESTINATIONS = 16
};

struct routed {
    struct topic_map_entry entry;
    struct record_buffer buffer;
};

struct output_buffer output_make(const struct pipeline *pipeline)
{
    return (struct output_buffer){.pipeline = pipeline,
                                  .results = {.topic = pipeline->output},
                                  .jitter = {.topic = pipeline->jitter},
                                  .letters = {.topic = pipeline->errors},
                                  .short_letters = {.topic = pipeline->errors}};
}

void output_add_result(struct output_buffer *output, const struct step *step,
                       const struct verdict *verdict)
{
    write_result_line(&output->results.lines, &step->decoder.tape, &verdict->message,
                      output->results.topic, &verdict->record.origin);
    record_buffer_close(&output->results, &verdict->record);
}

void output_add_jitter(struct output_buffer *output, const struct verdict *verdict)
{
    write_jitter_line(&output->jitter.lines, &verdict->record, &verdict->jitter);
    record_buffer_close(&output->jitter, &verdict->record);
}

void output_add_letter(struct output_buffer *output, const struct verdict *verdict)
{
    write_dead_letter(&output->letters.lines, &verdict->record, &verdict->error,
                      (struct attempt){0});
    record_buffer_close(&output->letters, &verdict->record);
}

struct record_buffer *output_buffer_for(struct output_buffer *output, const char *destination,
                                        struct error *error)
{
    struct routed *routed = topic_map_find(&output->routed, destination, sizeof *routed, error);
    if (routed == NULL) {
        return NULL;
    }
    routed->buffer.topic = routed->entry.topic;
    routed->buffer.is_routed = true;
    return &routed->buffer;
}

static void free_routed(struct output_buffer *output)
{
    for (struct topic_map_entry *at = output->routed.newest; at != NULL; at = at->next) {
        record_buffer_free(&((struct routed *)at)->buffer);
    }
    topic_map_free(&output->routed);
}

/* A record that a topic has refused, and why. */
struct refusal {
    const char *topic;
    struct record record;
    struct error error;
};

typedef bool refusal_handler(struct output_buffer *, struct refusal *, struct error *);

static bool send_buffer(struct output_buffer *output, struct writer *writer,
                        struct record_buffer *buffer, refusal_handler *handle, struct error *error)
{
    if (!writer_send(writer, buffer, error)) {
        return false;
    }
    for (size_t i = 0; buffer->refused_count > 0 && i < buffer->count; i++) {
        if (buffer->items[i].refusal == NULL) {
            continue;
        }
        struct refusal refusal = {.topic = buffer->topic};
        if (!had_memory(record_buffer_unpack(buffer, i, &refusal.record), error)) {
            return false;
        }
        refusal.record.origin.topic = text_of(output->pipeline->input);
        record_buffer_explain(buffer, i, &refusal.error);
        if (!handle(output, &refusal, error)) {
            return false;
        }
    }
    return true;
}

static bool make_letter(struct output_buffer *output, struct refusal *refusal, struct error *error)
{
    (void)error;
    const struct origin *origin = &refusal->record.origin;
    log_limited(&output->refusal_log,
                "%s: a dead letter for partition %" PRId64 ", offset %" PRId64 ": %s",
                output->pipeline->name, origin->partition, origin->offset, refusal->error.message);
    write_dead_letter(&output->letters.lines, &refusal->record, &refusal->error,
                      (struct attempt){.destination = refusal->topic});
    record_buffer_close(&output->letters, &refusal->record);
    return true;
}

static bool give_up(struct output_buffer *output, struct refusal *refusal, struct error *error)
{
    const struct origin *origin = &refusal->record.origin;
    error_fail(error,
               "cannot write the dead letter for %s, partition %" PRId64 ", offset %" PRId64
               ", so the position stays before it: %s",
               output->pipeline->input, origin->partition, origin->offset, refusal->error.message);
    return false;
}

static bool shorten(struct output_buffer *output, struct refusal *refusal, struct error *error)
{
    if (refusal->error.code != ERROR_TOO_LARGE) {
        return give_up(output, refusal, error);
    }
    shorten_dead_letter(&output->short_letters.lines, refusal->record.payload);
    record_buffer_close(&output->short_letters, &(struct record){.origin = refusal->record.origin});
    return true;
}

static bool send_routed(struct output_buffer *output, struct writer *writer,
                        struct counters *counters, struct error *error)
{
    for (struct topic_map_entry *at = output->routed.newest; at != NULL; at = at->next) {
        struct record_buffer *buffer = &((struct routed *)at)->buffer;
        if (!send_buffer(output, writer, buffer, make_letter, error)) {
            return false;
        }
        counters->routed += buffer->count - buffer->refused_count;
        counters->routes_refused += buffer->refused_count;
        record_buffer_clear(buffer);
    }
    if (output->routed.table.count > KEPT_DESTINATIONS) {
        free_routed(output);
    }
    output->routed_size = 0;
    return true;
}

bool output_send(struct output_buffer *output, struct writer *writer, struct counters *counters,
                 struct error *error)
{
    /* Jitter goes first, so that a run which is killed has adjusted nothing without saying so. */
    if (!send_buffer(output, writer, &output->jitter, make_letter, error) ||
        !send_buffer(output, writer, &output->results, make_letter, error) ||
        !send_routed(output, writer, counters, error) ||
        !send_buffer(output, writer, &output->letters, shorten, error) ||
        !send_buffer(output, writer, &output->short_letters, give_up, error)) {
        return false;
    }
    counters->undelivered += output->results.refused_count;
    record_buffer_clear(&output->jitter);
    record_buffer_clear(&output->results);
    record_buffer_clear(&output->letters);
    record_buffer_clear(&output->short_letters);
    return true;
}

void output_free(struct output_buffer *output)
{
    record_buffer_free(&output->jitter);
    record_buffer_free(&output->results);
    record_buffer_free(&output->letters);
    record_buffer_free(&output->short_letters);
    free_routed(output);
}
