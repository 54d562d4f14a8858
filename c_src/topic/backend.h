/* Opens topics on the back end that the config chooses. */
#pragma once

#include "topic/source.h"
#include "topic/writer.h"

/* These return NULL with an error. */
struct reader *reader_open(const struct reading *reading, struct error *error);
struct writer *writer_open(const struct config *config, struct cancellation *cancellation,
                           struct error *error);

/* Whether the back end is built in and its settings are sound. Touches no topic. */
bool topics_check(const struct config *config, struct error *error);

/* About how many descriptors a reader or a writer of one topic takes. */
size_t topics_descriptors(const struct config *config);
