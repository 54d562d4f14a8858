#include "cli/output_file.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *place_name(struct place place)
{
    static const char *const standard_names[] = {"<stdin>", "standard output", "standard error"};
    return place_is_standard(place) ? standard_names[place.standard_fd] : place.path;
}

static bool find_regular_file(struct place place, struct stat *status)
{
    int failed =
        place_is_standard(place) ? fstat(place.standard_fd, status) : stat(place.path, status);
    return !failed && S_ISREG(status->st_mode);
}

bool place_is_same(struct place a, struct place b)
{
    struct stat first;
    struct stat second;
    return find_regular_file(a, &first) && find_regular_file(b, &second) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int create(const char *path, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) {
        error_from_errno(error, "create", path);
    }
    return fd;
}

bool sink_open(struct sink *sink, struct place place, struct error *error)
{
    sink->is_new = !place_is_standard(place) && access(place.path, F_OK) != 0 && errno == ENOENT;
    sink->fd = place_is_standard(place) ? place.standard_fd : create(place.path, error);
    sink->name = sink->fd >= 0 ? place_name(place) : NULL;
    return sink->fd >= 0;
}

bool sink_postpone(struct sink *sink, struct error *error)
{
    if (sink->name == NULL || !sink->is_new) {
        return true;
    }
    (void)close(sink->fd); /* nothing was written */
    sink->fd = -1;
    /* The name may be a link, which was there before. */
    char *path = realpath(sink->name, NULL);
    bool is_removed = path != NULL && unlink(path) == 0;
    if (!is_removed) {
        error_from_errno(error, "replace", sink->name);
    }
    free(path);
    return is_removed;
}

bool sink_start(struct sink *sink, struct error *error)
{
    if (sink->name == NULL || sink->is_started || sink->fd == STDOUT_FILENO) {
        return true;
    }
    sink->is_started = true;
    sink->fd = sink->fd >= 0 ? sink->fd : create(sink->name, error);
    if (sink->fd < 0) {
        return false;
    }
    struct stat status;
    if (fstat(sink->fd, &status) != 0 || (S_ISREG(status.st_mode) && ftruncate(sink->fd, 0) != 0)) {
        error_from_errno(error, "empty", sink->name);
        return false;
    }
    return true;
}

bool sink_write(const struct sink *sink, struct text bytes, struct error *error)
{
    if (sink->name != NULL && !file_write_all(sink->fd, bytes)) {
        error_from_errno(error, "write to", sink->name);
        return false;
    }
    return true;
}

bool sink_close(struct sink *sink, struct error *error)
{
    /* A network file system may report a full disk only now. */
    bool is_written =
        sink->name == NULL || sink->fd < 0 || sink->fd == STDOUT_FILENO || close(sink->fd) == 0;
    if (!is_written) {
        error_from_errno(error, "write to", sink->name);
    }
    sink->name = NULL;
    return is_written;
}
