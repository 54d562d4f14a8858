/* Reads a topic, from a file or from Kafka. One thread at a time may use a reader, though
 * on files another may be in reader_wait. */
#pragma once

#include "os/cancellation.h"
#include "topic/position.h"

enum reach {
    REACH_FOLLOW,
    REACH_END,  /* as it is now; a missing topic is then an error */
    REACH_NONE, /* only the positions are wanted, lost ones too */
};

enum {
    ALL_PARTITIONS = -1,
    ONLY_PARTITION = -2, /* an error if the topic has several */
};

/* All that it points to must outlast the reader. */
struct reading {
    const struct config *config;
    const char *topic;
    struct position_owner owner;
    enum reach reach;
    int32_t partition;
    /* Start at the end, unless the owner has positions. */
    bool from_end;
    /* For a file: where to start in place of a stored position, and the longest line to hold. */
    const struct offset *start;
    size_t limit;
    /* As with REACH_END, take a last line with no newline if it is a whole JSON value. */
    bool takes_whole_line;
    /* For Kafka: take only the partitions that the owner's consumer group hands out. Before any is
     * taken away, `settle` is called if set, to finish and store what was read. */
    bool joins_group;
    bool (*settle)(void *context, struct error *error);
    void *context;
    struct cancellation *cancellation;
};

enum read_result {
    READ_RECORD,
    READ_IDLE, /* nothing for now */
    READ_END,
    READ_FAILED,
};

/* The start of each back end's own struct. */
struct reader {
    const struct reader_methods *methods;
    struct reading reading;
    size_t partition_count;
    /* The partitions that it reads. In a group they may change within reader_next or reader_wait.
     */
    bool is_assigned;
    struct cursor *cursors;
    size_t cursor_count;
    /* For a file: where the bytes end that it has fetched. */
    int64_t read_ahead_to;
};

struct reader_methods {
    enum read_result (*next)(struct reader *, struct record *, struct cursor **, struct error *);
    void (*wait)(struct reader *);
    void (*seal)(struct reader *);
    bool (*store)(struct reader *, struct cursor *, size_t, struct error *);
    int64_t (*lag)(struct reader *);
    void (*close)(struct reader *);
    void (*renew)(struct reader *); /* NULL where positions do not expire */
};

/* Does not wait. The record lasts until the next call, and its cursor is past it already. */
static inline enum read_result reader_next(struct reader *reader, struct record *record,
                                           struct cursor **cursor, struct error *error)
{
    return reader->methods->next(reader, record, cursor, error);
}

/* After READ_IDLE, waits until there may be more, or for a short while. */
static inline void reader_wait(struct reader *reader)
{
    reader->methods->wait(reader);
}

/* Brings the cursors up to date for storing. The last record may not outlast this. */
static inline void reader_seal(struct reader *reader)
{
    reader->methods->seal(reader);
}

/* Durably stores those of the sealed cursors that have moved, as the owner's positions. One stays
 * `is_moved` if its consumer group is sharing out the partitions anew. */
static inline bool reader_store(struct reader *reader, struct cursor *cursors, size_t count,
                                struct error *error)
{
    return reader->methods->store(reader, cursors, count, error);
}

/* Keeps the owner's positions from expiring. Call it often: it acts only when that is due, and
 * then waits some seconds at most. */
static inline void reader_renew(struct reader *reader)
{
    if (reader->methods->renew != NULL) {
        reader->methods->renew(reader);
    }
}

/* Seals and stores the reader's own cursors. */
bool reader_commit(struct reader *reader, struct error *error);

bool reader_has_moved(const struct reader *reader);

/* Whether it has read as far as its partitions went when it took them. */
bool reader_is_at_first_end(const struct reader *reader);

/* How far the end is ahead, in offsets. */
static inline int64_t reader_lag(struct reader *reader)
{
    return reader->methods->lag(reader);
}

/* Takes NULL too. */
void reader_close(struct reader *reader);

/* For the back ends: refuses a choice of partition that does not fit `partition_count`. */
bool reader_check_partition(const struct reader *reader, struct error *error);
