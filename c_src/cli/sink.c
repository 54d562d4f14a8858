#include "cli/sink.h"

#include "base/file.h"

#include <fcntl.h>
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

bool sink_open(struct sink *sink, struct place place, struct problem *problem)
{
    sink->fd = place_is_standard(place) ? place.standard_fd
                                        : open(place.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (sink->fd < 0) {
        problem_from_errno(problem, "create", place.path);
        return false;
    }
    sink->name = place_name(place);
    return true;
}

bool sink_empty(const struct sink *sink, struct problem *problem)
{
    struct stat status;
    if (sink->name == NULL || sink->fd == STDOUT_FILENO ||
        (fstat(sink->fd, &status) == 0 &&
         (!S_ISREG(status.st_mode) || ftruncate(sink->fd, 0) == 0))) {
        return true;
    }
    problem_from_errno(problem, "empty", sink->name);
    return false;
}

bool sink_write(const struct sink *sink, struct text bytes, struct problem *problem)
{
    if (sink->name != NULL && !file_write_all(sink->fd, bytes)) {
        problem_from_errno(problem, "write to", sink->name);
        return false;
    }
    return true;
}

bool sink_close(struct sink *sink, struct problem *problem)
{
    /* A network file system may report a full disk only now. */
    bool is_written = sink->name == NULL || sink->fd == STDOUT_FILENO || close(sink->fd) == 0;
    if (!is_written) {
        problem_from_errno(problem, "write to", sink->name);
    }
    sink->name = NULL;
    return is_written;
}
