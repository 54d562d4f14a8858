#include "base/file.h"

#include "base/bounds.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* Whether to repeat a call that failed. A descriptor that another program made non-blocking, as
 * the BEAM does with its standard streams, is waited for. */
static bool can_retry(int fd, short event)
{
    if (errno == EAGAIN && (fcntl(fd, F_GETFL) & O_NONBLOCK)) {
        struct pollfd waiting = {.fd = fd, .events = event};
        return poll(&waiting, 1, -1) >= 0 || errno == EINTR;
    }
    return errno == EINTR;
}

ssize_t file_read_some(int fd, struct buf *buf, size_t most)
{
    char *room = buf_reserve(buf, most);
    if (room == NULL) {
        errno = ENOMEM;
        return -1;
    }
    ssize_t count = 0;
    do {
        count = read(fd, room, most);
    } while (count < 0 && can_retry(fd, POLLIN));
    buf->size += count > 0 ? (size_t)count : 0;
    return count;
}

bool file_write_all(int fd, struct text bytes)
{
    while (bytes.size > 0) {
        ssize_t count = write(fd, bytes.data, bytes.size);
        if (count >= 0) {
            bytes = text_after(bytes, (size_t)count);
        } else if (!can_retry(fd, POLLOUT)) {
            return false;
        }
    }
    return true;
}

static bool read_bounded(const char *path, struct buf *contents, struct problem *problem)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        problem_from_errno(problem, "open", path);
        return false;
    }
    ssize_t count = 0;
    do {
        count = file_read_some(fd, contents, 64 * KIB);
    } while (count > 0 && contents->size <= MAX_SETTINGS_FILE_BYTES);
    if (count < 0) {
        problem_from_errno(problem, "read", path);
    } else if (count > 0) {
        problem_set(problem, "%s: larger than the limit of %zu bytes", path,
                    MAX_SETTINGS_FILE_BYTES);
    }
    (void)close(fd);
    return count == 0;
}

bool file_read_settings(const char *path, struct buf *contents, struct problem *problem)
{
    if (!read_bounded(path, contents, problem)) {
        return false;
    }
    const char *format = text_foreign_format(buf_text(contents));
    if (format != NULL || memchr(contents->data, '\0', contents->size) != NULL) {
        problem_set(problem, "%s: not UTF-8 text (it looks like %s); save it as UTF-8", path,
                    format != NULL ? format : "binary data");
        return false;
    }
    if (text_starts_with(buf_text(contents), UTF8_BOM)) {
        buf_drop(contents, strlen(UTF8_BOM));
    }
    return true;
}
