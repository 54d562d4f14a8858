/* Where to go on in a partition, and for whom that is stored. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* A place in a partition. In a file, `digest` covers the bytes before it, which tells when the file
 * is no longer the one that was read. */
struct offset {
    int64_t value;
    int64_t digest;
};

enum {
    DIGEST_BYTES = 4096
};

/* Of the last DIGEST_BYTES of `bytes`, or of all if there are fewer. */
int64_t digest_before(struct text bytes);

/* The highest timestamp that has been passed on. It starts as zeros. */
struct watermark {
    bool has_last;
    int64_t last;
};

static inline void watermark_advance(struct watermark *watermark, int64_t timestamp)
{
    if (!watermark->has_last || timestamp > watermark->last) {
        *watermark = (struct watermark){.has_last = true, .last = timestamp};
    }
}

struct position {
    struct offset offset;
    struct watermark watermark;
};

enum {
    STORED_FORMAT_VERSION = 1
};

/* The one form that files, Kafka's metadata and receipts hold. Kafka keeps the offset itself. NULL
 * when memory runs out. */
json_t *position_to_json(const struct position *position, bool with_offset);

/* False for anything else, NULL included, and for another version. */
bool position_from_json(json_t *json, bool with_offset, struct position *position);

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
    const char *group;    /* for OWNER_GROUP; follows TOPIC_RULE */
};

/* What each kind is called. A group's name follows each of these. */
extern const struct owner_names {
    const char *file;
    const char *consumer_group_suffix;
    const char *option;
} owner_names[OWNER_CONTROL + 1];

static inline const char *owner_group(const struct position_owner *owner)
{
    return owner->kind == OWNER_GROUP ? owner->group : "";
}

/* Sets `position_lost`: the cause, and the command that resets the position. */
void error_position_lost(struct error *error, const struct position_owner *owner,
                         const char *format, ...) __attribute__((cold, format(printf, 3, 4)));
