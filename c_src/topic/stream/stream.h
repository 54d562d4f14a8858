/* Goes through the messages of a file, in whichever layout it has. */
#pragma once

#include "topic/stream/splitter.h"

#include <stdatomic.h>

/* False to stop, with the error. */
typedef bool piece_handler(void *context, const struct piece *piece, struct error *error);

/* `path` is "-" for standard input. `stop` may be NULL; once it is set, reading fails. */
bool split_file(const char *path, size_t limit, const atomic_bool *stop, piece_handler *handle,
                void *context, struct error *error);
