/* An output of `normalize`: a file or standard output. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Start from `{0}`, which is a sink that is not open. */
struct sink {
    const char *name; /* NULL while it is not open */
    int fd;           /* -1 while it is postponed */
    bool is_new;      /* sink_open created the file */
    bool is_started;
};

/* A file that a run reads or writes. */
struct place {
    const char *path; /* NULL or "-" for the standard stream */
    int standard_fd;
};

static inline bool place_is_standard(struct place place)
{
    return place.path == NULL || strcmp(place.path, "-") == 0;
}

const char *place_name(struct place place);

/* Whether both exist and are one regular file. */
bool place_is_same(struct place a, struct place b);

/* Creates the file if need be, and leaves its contents alone. */
bool sink_open(struct sink *sink, struct place place, struct error *error);

/* The rest do nothing to a sink that is not open. */

/* Removes a file that sink_open created, so that none is left if sink_start is never reached. */
bool sink_postpone(struct sink *sink, struct error *error);

/* Creates or empties the file, the first time that it is called. Writing must wait for it. */
bool sink_start(struct sink *sink, struct error *error);

bool sink_write(const struct sink *sink, struct text bytes, struct error *error);
bool sink_close(struct sink *sink, struct error *error);
