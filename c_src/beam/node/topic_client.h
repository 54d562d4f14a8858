/* Carries out publish and ack, which wait for a disk or a broker. */
#pragma once

#include "beam/node/arguments.h"
#include "topic/source.h"
#include "topic/writer.h"

/* What a request is about: a topic, or a pipeline and a group. One clerk serves one subject, and
 * keeps its connection between requests. */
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

/* Start with `config`, `subject` and the patience's `stop` set. It belongs to one thread. */
struct clerk {
    const struct config *config;
    struct subject subject;
    struct patience patience;
    struct writer *writer;
    struct reader *reader;
};

/* A kind of request. `arguments` are the terms after its tag. */
struct errand {
    bool (*find_subject)(const struct config *config, struct text arguments,
                         struct subject *subject, struct error *error);
    bool (*perform)(struct clerk *clerk, struct text arguments, struct error *error);
};

extern const struct errand publish_errand;
extern const struct errand ack_errand;

/* Closes its connection. A later errand opens another. */
static inline void clerk_rest(struct clerk *clerk)
{
    writer_close(clerk->writer);
    reader_close(clerk->reader);
    clerk->writer = NULL;
    clerk->reader = NULL;
}

/* Returns false. */
static inline bool clerk_fail(struct clerk *clerk, const struct error *failure, struct error *error)
{
    clerk_rest(clerk);
    *error = *failure;
    error_as_sentence(error);
    return false;
}
