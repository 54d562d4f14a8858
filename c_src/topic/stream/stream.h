/* A file that a user has named, or standard input, as a source. It may have any layout. Its records
 * have a line and a column, and an origin with no topic. */
#pragma once

#include "topic/source.h"
#include "topic/stream/splitter.h"

struct stream {
    struct source base;
    int fd;
    bool is_regular;
    uint64_t bytes_read; /* of the file, so compressed if that is */
    struct splitter splitter;
    struct partition partition;
    bool has_idled;
    /* What the next poll gives, once the splitter has ended. */
    enum poll_result last_result;
    struct error last_error;
};

/* `path` is "-" for standard input. Until the first poll, the splitter's options may be set.
 * Returns NULL with an error. Close it as a source. */
struct stream *stream_open(const char *path, size_t limit, struct cancellation *cancellation,
                           struct error *error);

/* Hands over each of a file's records. */
bool stream_read(const char *path, size_t limit, record_handler *handle, void *context,
                 struct error *error);
