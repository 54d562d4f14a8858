/* Carries out publish and ack, which wait for a disk or a broker. */
#pragma once

#include "beam/node/arguments.h"
#include "topic/source.h"
#include "topic/writer.h"

/* What a request is about: a topic, or a pipeline and a group. One topic client serves one subject,
 * and keeps its connection between requests. */
struct subject {
    struct topic_name topic;
    const struct pipeline *pipeline;
    struct topic_name group;
};

static inline bool subject_equal(const struct subject *a, const struct subject *b)
{
    return a->pipeline == b->pipeline && strcmp(a->topic.string, b->topic.string) == 0 &&
           strcmp(a->group.string, b->group.string) == 0;
}

/* Start with `config`, `subject` and the cancellation's `stop` set. It belongs to one thread. */
struct topic_client {
    const struct config *config;
    struct subject subject;
    struct cancellation cancellation;
    struct writer *writer;
    struct reader *reader;
};

/* A kind of request. `arguments` are the terms after its tag. */
struct request_type {
    bool (*find_subject)(const struct config *config, struct text arguments,
                         struct subject *subject, struct error *error);
    bool (*perform)(struct topic_client *topic_client, struct text arguments, struct error *error);
};

extern const struct request_type publish_request_type;
extern const struct request_type ack_request_type;

/* Closes its connection. A later request opens another. */
static inline void topic_client_rest(struct topic_client *topic_client)
{
    writer_close(topic_client->writer);
    reader_close(topic_client->reader);
    topic_client->writer = NULL;
    topic_client->reader = NULL;
}

/* Returns false. */
static inline bool topic_client_fail(struct topic_client *topic_client, const struct error *failure,
                                     struct error *error)
{
    topic_client_rest(topic_client);
    *error = *failure;
    error_as_sentence(error);
    return false;
}
