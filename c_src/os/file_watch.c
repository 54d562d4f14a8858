#include "os/file_watch.h"

#include "base/clock.h"
#include "os/log.h"
#include "os/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    SLOW_POLL_MS = 500
};

struct file_watcher file_watcher_make(const char *folder)
{
    return (struct file_watcher){.folder = folder, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Watches of one file share a descriptor. */
static void release_descriptor(const struct file_watcher *watcher, int descriptor)
{
    const struct file_watch *user = watcher->watches;
    while (user != NULL && user->descriptor != descriptor) {
        user = user->next;
    }
    if (user == NULL && descriptor >= 0) {
        (void)inotify_rm_watch(watcher->inotify_fd,
                               descriptor); /* it may have gone with its file */
    }
}

/* Follows the name to whichever file has it now. Returns whether anything has changed. */
static bool look(const struct file_watcher *watcher, struct file_watch *watch)
{
    struct stat before = watch->seen;
    if (stat(watch->path, &watch->seen) != 0) {
        watch->seen = (struct stat){0};
    }
    const struct stat *now = &watch->seen;
    if (now->st_ino == before.st_ino && now->st_size == before.st_size &&
        now->st_ctim.tv_sec == before.st_ctim.tv_sec &&
        now->st_ctim.tv_nsec == before.st_ctim.tv_nsec) {
        return false;
    }
    int old = watch->descriptor;
    watch->descriptor = inotify_add_watch(watcher->inotify_fd, watch->path,
                                          IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF);
    if (watch->descriptor < 0 && errno == ENOSPC) {
        log_cause("files are polled, since the limit fs.inotify.max_user_watches is reached");
    }
    release_descriptor(watcher, old);
    return true;
}

/* Where this fails, the slow poll finds new files. */
static void watch_folder(const struct file_watcher *watcher)
{
    (void)inotify_add_watch(watcher->inotify_fd, watcher->folder, IN_CREATE | IN_MOVED_TO);
}

static void look_at_all(const struct file_watcher *watcher)
{
    watch_folder(watcher);
    for (struct file_watch *watch = watcher->watches; watch != NULL; watch = watch->next) {
        if (look(watcher, watch)) {
            cancellation_wake(watch->cancellation);
        }
    }
}

/* Wakes for each write. Returns whether anything else has happened. */
static bool take_events(const struct file_watcher *watcher)
{
    char events[4096];
    bool has_others = false;
    ssize_t size = read(watcher->inotify_fd, events, sizeof events);
    struct inotify_event event;
    for (ssize_t at = 0; at < size; at += (ssize_t)(sizeof event + event.len)) {
        memcpy(&event, events + at, sizeof event);
        has_others |= event.mask != IN_MODIFY;
        for (struct file_watch *watch = watcher->watches; watch != NULL; watch = watch->next) {
            if (watch->descriptor == event.wd) {
                cancellation_wake(watch->cancellation);
            }
        }
    }
    return has_others;
}

static void *watch_files(void *argument)
{
    struct file_watcher *watcher = argument;
    struct pollfd waits[] = {{.fd = watcher->stop_fd, .events = POLLIN},
                             {.fd = watcher->inotify_fd, .events = POLLIN}};
    for (int64_t due_ms = 0; poll(waits, 2, SLOW_POLL_MS) < 0 || waits[0].revents == 0;) {
        mutex_lock(&watcher->lock);
        if ((waits[1].revents != 0 && take_events(watcher)) || clock_monotonic_ms() >= due_ms) {
            due_ms = clock_monotonic_ms() + SLOW_POLL_MS;
            look_at_all(watcher);
        }
        mutex_unlock(&watcher->lock);
    }
    return NULL;
}

static void close_descriptors(const struct file_watcher *watcher)
{
    (void)close(watcher->inotify_fd); /* either may be -1 */
    (void)close(watcher->stop_fd);
}

static bool start(struct file_watcher *watcher, struct error *error)
{
    watcher->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watcher->inotify_fd < 0) {
        log_warning("files are polled, since inotify cannot be used: %s", strerror(errno));
    }
    watch_folder(watcher);
    watcher->stop_fd = eventfd(0, EFD_CLOEXEC);
    watcher->is_started =
        watcher->stop_fd >= 0 && thread_start(&watcher->thread, watch_files, watcher);
    if (!watcher->is_started) {
        error_from_errno(error, "watch", watcher->folder);
        close_descriptors(watcher);
    }
    return watcher->is_started;
}

bool file_watch_add(struct file_watcher *watcher, struct file_watch *watch, const char *path,
                    struct cancellation *cancellation, struct error *error)
{
    mutex_lock(&watcher->lock);
    bool is_started = watcher->is_started || start(watcher, error);
    if (is_started) {
        *watch = (struct file_watch){watcher->watches, path, cancellation, -1, {0}};
        watcher->watches = watch;
        (void)look(watcher, watch);
    }
    mutex_unlock(&watcher->lock);
    return is_started;
}

void file_watch_remove(struct file_watcher *watcher, struct file_watch *watch)
{
    mutex_lock(&watcher->lock);
    struct file_watch **link = &watcher->watches;
    while (*link != watch) {
        link = &(*link)->next;
    }
    *link = watch->next;
    release_descriptor(watcher, watch->descriptor);
    mutex_unlock(&watcher->lock);
}

void file_watcher_free(struct file_watcher *watcher)
{
    if (watcher->is_started) {
        (void)eventfd_write(watcher->stop_fd, 1); /* fails only when it would overflow */
        thread_join(watcher->thread);
        close_descriptors(watcher);
    }
}
