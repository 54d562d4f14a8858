/* Takes the lines of a topic's file, and follows the file by its name. A batch gets only whole
 * lines, and each read starts a little before them, so a file that was cut or replaced is noticed
 * before any of it is used. */
#pragma once

#include "topic/file/topic_file.h"
#include "topic/source.h"

struct follower {
    struct source *source;
    struct partition partition;
    struct topic_file file;
    /* Lines that start here or later are left. */
    int64_t stop_at;
    size_t read_size;
    /* How far the last search for a newline got. */
    int64_t searched_to;
    /* While the bytes before the read offset are not there: when to stop waiting for them. */
    int64_t lost_until_ms;
};

/* As source_poll. */
enum poll_result follower_poll(struct follower *follower, struct batch *batch, struct error *error);

/* Says what became of the bytes before the read offset, and returns false. */
bool follower_fail_lost(struct follower *follower, struct error *error);
