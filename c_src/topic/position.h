/* Where a reader is in a topic, and for whom that is stored. */
#pragma once

#include "engine/time_policy.h"

/* A place in a partition. In a file, `digest` covers the bytes before it, which tells when the file
 * is no longer the one that was read. */
struct offset {
    int64_t offset;
    int64_t digest;
};

/* One partition, as one reader sees it. */
struct cursor {
    int32_t partition;
    struct offset next;
    struct watermark watermark;
    /* What the partition held when the reader took it. */
    struct offset first;
    struct offset end;
    bool is_stored; /* there is a position for it */
    bool is_lost;   /* and it lies in records that are gone */
    bool is_moved;  /* since it was stored */
    bool is_caught_up;
    bool is_seeking; /* for the reader's owner to use */
};

enum owner_kind {
    OWNER_NONE,
    OWNER_RUN,
    OWNER_REPLAY,
    OWNER_GROUP,
    OWNER_CONTROL, /* of the answers to a router's control records */
};

struct position_owner {
    enum owner_kind kind;
    const char *pipeline; /* or the router */
    const char *group;    /* follows TOPIC_RULE */
};

/* Sets the error to `position_lost`: the cause, and the command that resets the position. */
void error_position_lost(struct error *error, const struct position_owner *owner,
                         const char *format, ...) __attribute__((cold, format(printf, 3, 4)));
