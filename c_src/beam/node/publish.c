/* `{:publish, topic, partition, raws}`, or without the partition for partition 0. */
#include "beam/node/topic_client.h"
#include "topic/backend.h"
#include "topic/envelope.h"

#include <inttypes.h>

static bool find_subject(const struct config *config, struct text arguments,
                         struct subject *subject, struct error *error)
{
    *subject = (struct subject){0};
    if (!read_name(&arguments, &subject->topic)) {
        return refuse_request(error, "a topic's name of " TOPIC_RULE);
    }
    const struct router *router = config_router_using(config, subject->topic.string);
    if (config_reads_topic(config, subject->topic.string) ||
        (router != NULL && strcmp(router->control, subject->topic.string) == 0)) {
        return true;
    }
    struct nearest nearest = {.given = text_of(subject->topic.string)};
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (config->pipelines[i].normalizer != NULL) {
            nearest_offer(&nearest, text_of(config->pipelines[i].input));
        }
    }
    error_set(error, ERROR_BAD_REQUEST, NO_OFFSET,
              "Expected a pipeline's input or a router's control topic, found \"%s\"%s.",
              subject->topic.string, nearest_hint(&nearest).string);
    return false;
}

/* The most that any pipeline would read of one record. */
static size_t size_limit(const struct config *config, const char *topic)
{
    for (size_t i = 0; i < config->pipeline_count && !config->uses_kafka; i++) {
        const struct pipeline *pipeline = &config->pipelines[i];
        if (pipeline->input_format == INPUT_ENVELOPE && strcmp(pipeline->input, topic) == 0) {
            return envelope_limit(config->max_message_bytes);
        }
    }
    return config->max_message_bytes;
}

/* Takes off a last newline. Returns what keeps the rest from being one line, or NULL. */
static const char *fit_on_line(struct text *raw)
{
    raw->size -= text_ends_with(*raw, "\n");
    if (memchr(raw->data, '\n', raw->size) != NULL) {
        return "a line break inside it";
    }
    if (text_trim(text_without_bom(*raw)).size == 0) {
        return "a blank one";
    }
    /* As a file's first line, it would have the whole file refused. */
    return text_foreign_format(*raw) != NULL ? "bytes that are not UTF-8 text" : NULL;
}

struct packing {
    const struct config *config;
    size_t limit;
    int64_t partition;
    struct record_buffer buffer;
    struct buf scratch;
};

static bool pack(struct packing *packing, struct text term, struct error *error)
{
    struct text raw;
    size_t number = packing->buffer.count + 1;
    if (!etf_flatten(term, &packing->scratch, &raw)) {
        (packing->scratch.failed ? error_out_of_memory : error_not_iodata)(error);
        return false;
    }
    const char *obstacle = packing->config->uses_kafka ? NULL : fit_on_line(&raw);
    if (obstacle != NULL) {
        error_set(error, ERROR_BAD_REQUEST, NO_OFFSET,
                  "Expected message %zu to fit on a line of the topic's file, found %s.", number,
                  obstacle);
        return false;
    }
    if (raw.size > packing->limit) {
        error_too_large(error, "a message", raw.size, packing->limit);
        return false;
    }
    record_buffer_add(
        &packing->buffer,
        &(struct record){.origin = {.partition = packing->partition}, .payload = raw});
    return true;
}

static bool pack_all(struct packing *packing, struct text arguments, struct error *error)
{
    struct text topic;
    struct list_reader list;
    bool has_list =
        etf_read_term(&arguments, &topic) &&
        (list_open(&list, arguments) || (etf_read_integer(&arguments, &packing->partition) &&
                                         packing->partition >= 0 && list_open(&list, arguments)));
    if (!has_list) {
        return refuse_request(error, "a list of raw messages");
    }
    for (struct text term; list_next(&list, &term);) {
        if (!pack(packing, term, error)) {
            return false;
        }
    }
    return true;
}

static bool check_refusals(const struct record_buffer *buffer, struct error *error)
{
    for (size_t i = 0; i < buffer->count; i++) {
        if (buffer->items[i].refusal != NULL) {
            error_set(error, buffer->items[i].is_too_large ? ERROR_TOO_LARGE : ERROR_REFUSED,
                      NO_OFFSET,
                      "Expected the topic %s to take all %zu messages, found that it refused %zu, "
                      "of which message %zu is the first (%s).",
                      buffer->topic, buffer->count, buffer->refused_count, i + 1,
                      buffer->items[i].refusal);
            return false;
        }
    }
    return true;
}

static bool send_packed(struct topic_client *topic_client, struct packing *packing,
                        struct error *error)
{
    struct error failure;
    struct record_buffer *buffer = &packing->buffer;
    size_t count = 0;
    if (topic_client->writer == NULL) {
        topic_client->writer =
            writer_open(topic_client->config, &topic_client->cancellation, &failure);
    }
    if (topic_client->writer == NULL ||
        !writer_prepare(topic_client->writer, buffer->topic, &count, &failure)) {
        return topic_client_fail(topic_client, &failure, error);
    }
    if ((uint64_t)packing->partition >= count) {
        error_set(error, ERROR_BAD_REQUEST, NO_OFFSET,
                  "Expected a partition of %s, from 0 to %zu, found %" PRId64 ".", buffer->topic,
                  count - 1, packing->partition);
        topic_client_rest(topic_client); /* so that the next call counts them again */
        return false;
    }
    if (!writer_send(topic_client->writer, buffer, &failure) ||
        !writer_sync(topic_client->writer, &failure)) {
        return topic_client_fail(topic_client, &failure, error);
    }
    return check_refusals(buffer, error);
}

static bool perform(struct topic_client *topic_client, struct text arguments, struct error *error)
{
    const char *topic = topic_client->subject.topic.string;
    struct packing packing = {.config = topic_client->config,
                              .limit = size_limit(topic_client->config, topic),
                              .buffer = {.topic = topic}};
    bool is_published =
        pack_all(&packing, arguments, error) && send_packed(topic_client, &packing, error);
    record_buffer_free(&packing.buffer);
    buf_free(&packing.scratch);
    return is_published;
}

const struct request_type publish_request_type = {find_subject, perform};
