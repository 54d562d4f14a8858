#include "topic/stream/stream.h"

#include "base/bounds.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define READ_BYTES (128 * KIB)
#define STOP_POLL_MS 100

struct source {
    int fd;
    const atomic_bool *stop;
};

/* A pipe may stay quiet, and a stop must not wait for it. */
static ssize_t read_more(void *context, struct buf *onto)
{
    const struct source *source = context;
    struct pollfd input = {.fd = source->fd, .events = POLLIN};
    while (source->stop == NULL || !*source->stop) {
        if (poll(&input, 1, STOP_POLL_MS) > 0) {
            return file_read_some(source->fd, onto, READ_BYTES);
        }
    }
    errno = EINTR;
    return -1;
}

static bool handle_pieces(struct splitter *splitter, piece_handler *handle, void *context,
                          struct error *error)
{
    struct piece piece;
    enum split_result result = SPLIT_END;
    while ((result = splitter_next(splitter, &piece, error)) == SPLIT_PIECE) {
        if (!handle(context, &piece, error)) {
            return false;
        }
        if (splitter->layout != LAYOUT_LINES && piece.unclosed) {
            error_at(error, splitter->name, (size_t)piece.start.line,
                     "a bracket or quote is lost, so nothing from here on was read");
            return false;
        }
    }
    return result == SPLIT_END;
}

bool split_file(const char *path, size_t limit, const atomic_bool *stop, piece_handler *handle,
                void *context, struct error *error)
{
    struct source source = {
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC), stop};
    if (source.fd < 0) {
        error_from_errno(error, "open", path);
        return false;
    }
    struct splitter splitter = {
        .name = strcmp(path, "-") == 0 ? "<stdin>" : path,
        .layout = LAYOUT_DETECT,
        .limit = limit,
        .window = {.source = read_more, .context = &source, .location = FIRST_LOCATION}};
    bool is_read = handle_pieces(&splitter, handle, context, error);
    splitter_free(&splitter);
    (void)close(source.fd);
    return is_read;
}
