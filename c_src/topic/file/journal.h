/* Makes a run on files write each record exactly once.
 *
 * Before it writes past its committed offset, a run notes where its output, errors and jitter end,
 * and how far it has read. After a crash, the lines beyond those ends say which records are done.
 */
#pragma once

#include "topic/file/topic_file.h"
#include "topic/writer.h"

enum {
    JOURNAL_TOPIC_COUNT = 3
};

struct journal {
    const struct pipeline *pipeline;
    struct source *source;
    char path[PATH_MAX];
    struct offset read;
    struct offset ends[JOURNAL_TOPIC_COUNT];
    /* No line that was read back is for a record from here on. */
    int64_t recovered_to;
    /* The source's commit, by its count, that covers all that has been sent. */
    uint64_t covering_commit;
};

/* As writer_recover. */
bool journal_open(struct journal *journal, const struct pipeline *pipeline, struct source *source,
                  struct writer *writer, struct error *error);

/* Call before each send. */
bool journal_announce(struct journal *journal, struct writer *writer, struct error *error);

/* For a source of a run's positions alone: brings its watermark up to what was written, and finds
 * whether it is lost ahead. */
bool journal_inspect(struct source *source, struct error *error);

/* Call before moving that position by hand, so that old lines are not taken for new ones. */
bool journal_forget(const struct source *source, struct error *error);
