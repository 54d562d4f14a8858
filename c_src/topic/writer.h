/* Appends to topics, in files or on Kafka. A writer belongs to one thread, and
 * is of no further use after a failure. */
#pragma once

#include "config/config.h"
#include "os/cancellation.h"
#include "topic/record_buffer.h"

/* The start of each back end's own struct. */
struct writer {
    const struct writer_methods *methods;
    const struct config *config;
    struct cancellation *cancellation;
};

struct writer_methods {
    bool (*prepare)(struct writer *, const char *, size_t *, struct error *);
    bool (*send)(struct writer *, struct record_buffer *, struct error *);
    bool (*sync)(struct writer *, struct error *);
    void (*close)(struct writer *);
};

/* Fails unless the topic exists or can be created. Sending does not depend on this. Give the
 * `partition_count` that a new topic should have, or 0 for any. It is set to what the topic has. */
static inline bool writer_prepare(struct writer *writer, const char *topic, size_t *partition_count,
                                  struct error *error)
{
    return writer->methods->prepare(writer, topic, partition_count, error);
}

/* Appends the records in their order, but for those that it marks as refused. */
static inline bool writer_send(struct writer *writer, struct record_buffer *buffer,
                               struct error *error)
{
    return had_memory(!buffer->lines.failed, error) &&
           (buffer->count == 0 || writer->methods->send(writer, buffer, error));
}

/* Makes all that was sent durable. */
static inline bool writer_sync(struct writer *writer, struct error *error)
{
    return writer->methods->sync(writer, error);
}

/* Takes NULL too. */
static inline void writer_close(struct writer *writer)
{
    if (writer != NULL) {
        writer->methods->close(writer);
    }
}
