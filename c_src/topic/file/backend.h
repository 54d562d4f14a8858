/* The back end that keeps each topic in a JSON Lines file. */
#pragma once

#include "topic/source.h"
#include "topic/writer.h"

/* What a reader or a writer of one topic has open: the file, and an intent or a position. */
enum {
    FILE_DESCRIPTORS = 2
};

struct reader *file_reader_open(const struct reading *reading, struct error *error);

struct writer *file_writer_open(const struct config *config, struct cancellation *cancellation,
                                struct error *error);

/* Where the next line of the topic will start. */
bool file_writer_find_end(struct writer *writer, const char *topic, struct offset *end,
                          struct error *error);
