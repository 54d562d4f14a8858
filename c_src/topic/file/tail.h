/* What follows the last newline of a topic's file. The caller holds the file's flock, so it is not
 * a line that another Loadnorm is busy with. */
#pragma once

#include "topic/file/topic_file.h"

enum tail_state {
    TAIL_EMPTY,
    TAIL_TORN,       /* a line of ours that was cut short */
    TAIL_FINAL,      /* it lacks a newline, and will never be more of a message than it is */
    TAIL_UNFINISHED, /* another producer may be busy with it */
};

struct tail {
    int64_t start;
    int64_t end;
    enum tail_state state;
};

bool tail_find(struct topic_file *file, struct tail *tail, struct error *error);

/* Leaves a file that only we write ending in a newline. It trims nothing but a torn line. */
bool tail_repair(struct topic_file *file, struct error *error);
