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

bool output_file_open(struct output_file *file, struct place place, struct error *error)
{
    file->is_new = !place_is_standard(place) && access(place.path, F_OK) != 0 && errno == ENOENT;
    file->fd = place_is_standard(place) ? place.standard_fd : create(place.path, error);
    file->name = file->fd >= 0 ? place_name(place) : NULL;
    return file->fd >= 0;
}

bool output_file_postpone(struct output_file *file, struct error *error)
{
    if (file->name == NULL || !file->is_new) {
        return true;
    }
    (void)close(file->fd); /* nothing was written */
    file->fd = -1;
    /* The name may be a link, which was there before. */
    char *path = realpath(file->name, NULL);
    bool is_removed = path != NULL && unlink(path) == 0;
    if (!is_removed) {
        error_from_errno(error, "replace", file->name);
    }
    free(path);
    return is_removed;
}

bool output_file_start(struct output_file *file, struct error *error)
{
    if (file->name == NULL || file->is_started || file->fd == STDOUT_FILENO) {
        return true;
    }
    file->is_started = true;
    file->fd = file->fd >= 0 ? file->fd : create(file->name, error);
    if (file->fd < 0) {
        return false;
    }
    struct stat status;
    if (fstat(file->fd, &status) != 0 || (S_ISREG(status.st_mode) && ftruncate(file->fd, 0) != 0)) {
        error_from_errno(error, "empty", file->name);
        return false;
    }
    return true;
}

bool output_file_write(const struct output_file *file, struct text bytes, struct error *error)
{
    if (file->name != NULL && !file_write_all(file->fd, bytes)) {
        error_from_errno(error, "write to", file->name);
        return false;
    }
    return true;
}

bool output_file_close(struct output_file *file, struct error *error)
{
    /* A network file system may report a full disk only now. */
    bool is_written =
        file->name == NULL || file->fd < 0 || file->fd == STDOUT_FILENO || close(file->fd) == 0;
    if (!is_written) {
        error_from_errno(error, "write to", file->name);
    }
    file->name = NULL;
    return is_written;
}
