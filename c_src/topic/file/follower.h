/* Takes the lines of a topic's file, and follows the file by its name. Only whole lines are kept
 * between reads, and each read starts a little before the cursor, so a file that was cut or
 * replaced is noticed before any of it is used. */
#pragma once

#include "topic/file/topic_file.h"
#include "topic/source.h"

/* Start with `reading`, `file`, `cursor` and `stop_at` set, and as sealed. */
struct follower {
    const struct reading *reading;
    struct topic_file file;
    struct cursor cursor;
    /* Lines that start here or later are left. */
    int64_t stop_at;
    /* The cursor's digest is up to date. */
    bool is_sealed;
    struct buf bytes;
    struct text unread; /* the lines in `bytes` from the cursor on */
    /* How far the last search for a newline got. */
    int64_t searched_to;
    /* While the bytes before the cursor are not there: when to stop waiting for them. */
    int64_t lost_until_ms;
};

enum read_result follower_next(struct follower *follower, struct record *record,
                               struct error *error);

void follower_seal(struct follower *follower);

/* Says what became of the bytes before the cursor, and returns false. */
bool follower_fail_lost(struct follower *follower, struct error *error);
