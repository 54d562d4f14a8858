/* Decompresses a gzip stream as its bytes arrive.
 *
 * zlib's gzread will not do. It waits until its buffer is full, which holds back a live pipe and a
 * stop, and it takes whatever is no gzip after a member for the end of the file, with no error. */
#pragma once

#include "topic/stream/window.h"

struct gzip;

/* Has the window give what its stream decompresses to, from its unread bytes on. NULL when memory
 * runs out, which fails the window. */
struct gzip *gzip_attach(struct window *window);

/* What is wrong with the data, if that is why the window failed, or NULL. These take NULL too. */
const char *gzip_fault(const struct gzip *gzip);
void gzip_free(struct gzip *gzip);
