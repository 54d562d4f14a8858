#include "topic/stream/gzip.h"

#include "base/bounds.h"

#include <errno.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define STEP_BYTES (128 * KIB)

enum {
    GZIP_FORMAT = 16 + MAX_WBITS
};

struct gzip {
    struct window compressed;
    z_stream stream;
    int status; /* of the latest inflate */
    const char *fault;
};

/* Decompresses what has arrived, and returns the count of bytes that it gave. */
static size_t inflate_some(struct gzip *gzip, struct buf *onto)
{
    z_stream *stream = &gzip->stream;
    struct text input = window_text(&gzip->compressed);
    stream->next_in = (const Bytef *)input.data;
    stream->avail_in = (uInt)input.size;
    stream->next_out = (Bytef *)buf_reserve(onto, STEP_BYTES);
    stream->avail_out = STEP_BYTES;
    gzip->status = stream->next_out != NULL ? inflate(stream, Z_NO_FLUSH) : Z_MEM_ERROR;
    gzip->compressed.read += input.size - stream->avail_in;
    onto->size += STEP_BYTES - stream->avail_out;
    return STEP_BYTES - stream->avail_out;
}

/* Files that were joined have several members, and zeros may pad one to the size of a block. */
static bool find_member(struct window *compressed)
{
    window_skip_zeros(compressed);
    return window_holds(compressed, 1);
}

/* Whether inflate can go on, once the input that it needs has arrived. */
static bool can_inflate(struct gzip *gzip)
{
    if (gzip->status == Z_STREAM_END) {
        return find_member(&gzip->compressed) && inflateReset(&gzip->stream) == Z_OK;
    }
    return gzip->status == Z_OK ||
           (gzip->status == Z_BUF_ERROR && window_extend(&gzip->compressed));
}

static ssize_t report_end(struct gzip *gzip)
{
    errno = gzip->status == Z_MEM_ERROR ? ENOMEM : gzip->compressed.failure;
    if (errno != 0) {
        return -1;
    }
    if (gzip->status == Z_STREAM_END) {
        return 0;
    }
    gzip->fault = gzip->status == Z_BUF_ERROR
                      ? "the gzip data is cut short"
                      : "the gzip data is corrupt, so what was read from it may be wrong too";
    errno = EBADMSG;
    return -1;
}

static ssize_t read_inflated(void *context, struct buf *onto)
{
    struct gzip *gzip = context;
    while (can_inflate(gzip)) {
        size_t count = inflate_some(gzip, onto);
        if (count > 0) {
            return (ssize_t)count;
        }
    }
    return report_end(gzip);
}

struct gzip *gzip_attach(struct window *window)
{
    struct gzip *gzip = calloc(1, sizeof *gzip);
    if (gzip == NULL || inflateInit2(&gzip->stream, GZIP_FORMAT) != Z_OK) {
        free(gzip);
        window->failure = ENOMEM;
        window->ended = true;
        return NULL;
    }
    gzip->compressed = *window;
    *window = (struct window){.source = read_inflated, .context = gzip, .location = FIRST_LOCATION};
    return gzip;
}

const char *gzip_fault(const struct gzip *gzip)
{
    return gzip != NULL ? gzip->fault : NULL;
}

void gzip_free(struct gzip *gzip)
{
    if (gzip != NULL) {
        (void)inflateEnd(&gzip->stream);
        buf_free(&gzip->compressed.bytes);
        free(gzip);
    }
}
