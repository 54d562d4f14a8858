/* Makes a run on files write each record exactly once.
 *
 * Before it writes past its stored position, a run notes where its output, errors and jitter end,
 * and how far it has read. After a crash, the lines beyond those ends say which records are done.
 * On Kafka these functions do nothing. */
#pragma once

#include "topic/file/topic_file.h"
#include "topic/recognize.h"
#include "topic/source.h"
#include "topic/writer.h"

/* What an earlier run wrote for the record at one offset. */
struct written {
    int64_t offset;
    int64_t timestamp; /* of its result */
    unsigned kinds;    /* a bit for each enum line_kind */
};

static inline bool written_has(struct written written, enum line_kind kind)
{
    return written.kinds >> kind & 1;
}

enum {
    JOURNAL_TOPIC_COUNT = 3
};

/* Start with the first three fields set. */
struct journal {
    const struct pipeline *pipeline;
    struct reader *reader;
    struct writer *writer;
    char path[PATH_MAX];
    struct offset reach;
    struct offset ends[JOURNAL_TOPIC_COUNT];
    /* No line beyond the stored position is in the topics. */
    bool is_settled;
    /* By offset. Those before `next` have been passed. */
    struct written *lines;
    size_t line_count;
    size_t line_capacity;
    size_t next;
};

/* Finds what was written beyond the reader's position, and brings its watermark up to there. It
 * needs no writer. The error is `position_lost` if the input has changed beyond the position. */
bool journal_recover(struct journal *journal, struct error *error);

/* Recovers, and gets ready to write. */
bool journal_open(struct journal *journal, struct error *error);

/* Call for each record in turn. */
struct written journal_recall(struct journal *journal, int64_t offset);

/* Call before writing what has been read. */
bool journal_announce(struct journal *journal, struct error *error);

/* Call once the position is stored. */
void journal_settle(struct journal *journal);

void journal_free(struct journal *journal);

/* Call before moving the position by hand, so that old lines are not taken for new ones. */
bool journal_forget(const struct config *config, const struct pipeline *pipeline,
                    struct error *error);
