/* An output of `normalize`: a file or standard output. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Start from `{0}`, which is a file that is not open. */
struct output_file {
    const char *name; /* NULL while it is not open */
    int fd;           /* -1 while it is postponed */
    bool is_new;      /* output_file_open created the file */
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
bool output_file_open(struct output_file *file, struct place place, struct error *error);

/* The rest do nothing to a file that is not open. */

/* Removes a file that output_file_open created, so that none is left if output_file_start is never
 * reached. */
bool output_file_postpone(struct output_file *file, struct error *error);

/* Creates or empties the file, the first time that it is called. Writing must wait for it. */
bool output_file_start(struct output_file *file, struct error *error);

bool output_file_write(const struct output_file *file, struct text bytes, struct error *error);
bool output_file_close(struct output_file *file, struct error *error);
