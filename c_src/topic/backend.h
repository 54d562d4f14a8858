/* Opens topics on the back end that the config chooses. */
#pragma once

#include "topic/source.h"
#include "topic/writer.h"

/* These return NULL with a problem. */
struct reader *reader_open(const struct reading *reading, struct problem *problem);
struct writer *writer_open(const struct config *config, struct patience *patience,
                           struct problem *problem);

/* Whether the back end is built in and its settings are sound. Touches no topic. */
bool topics_check(const struct config *config, struct problem *problem);

/* About how many descriptors a reader or a writer of one topic takes. */
size_t topics_descriptors(const struct config *config);
