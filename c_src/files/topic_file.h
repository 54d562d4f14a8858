/* The file that holds a topic, and what its readers and writers both ask of it. */
#pragma once

#include "base/buf.h"
#include "topic/position.h"

#include <limits.h>

/* A mark's digest covers this many bytes before it, or all if there are fewer. */
enum {
    DIGEST_BYTES = 4096
};

struct topic_file {
    char path[PATH_MAX];
    int fd; /* or -1 */
    /* Only we write it, so a last line that is cut short is a torn write of ours. */
    bool is_ours;
    struct buf scratch;
};

/* A path under the config's `data_dir`. */
bool data_path(char path[PATH_MAX], const struct config *config, struct problem *problem,
               const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Leaves it closed. */
bool topic_file_name(struct topic_file *file, const struct config *config, const char *topic,
                     struct problem *problem);

/* Opening to append creates the file. Opening to read leaves a missing one closed. The problem is
 * `refused` when the fault lies with this one file. */
bool topic_file_open(struct topic_file *file, bool to_append, struct problem *problem);

/* Creates the file if it can. Whoever needs it reports a failure. */
void topic_file_touch(const struct config *config, const char *topic);

/* Whether the path has ceased to name the open file. */
bool topic_file_is_stale(const struct topic_file *file);

/* These take a file that is closed as empty. */
bool topic_file_size(const struct topic_file *file, int64_t *size, struct problem *problem);
bool topic_file_read(const struct topic_file *file, int64_t offset, size_t size, struct buf *buf,
                     struct problem *problem);

/* A mark past the end gets a digest that no other has. */
bool topic_file_mark(struct topic_file *file, int64_t offset, struct mark *mark,
                     struct problem *problem);

/* The offset after the last newline before `size`, or 0. */
bool topic_file_last_line(struct topic_file *file, int64_t size, int64_t *start,
                          struct problem *problem);

/* Whether what follows `start` begins with a JSON value that has all its brackets. */
bool topic_file_is_whole(struct topic_file *file, int64_t start, bool *is_whole,
                         struct problem *problem);

/* Whether all that was written to it is known to have reached the file system. */
bool topic_file_close(struct topic_file *file);

/* Of the last DIGEST_BYTES of `bytes`. */
int64_t digest_before(struct text bytes);
