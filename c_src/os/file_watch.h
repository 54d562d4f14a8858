/* Wakes threads when files change. One thread serves them all through inotify, and polls slowly
 * for what that cannot see: a folder that is missing, or a file system that sends no events. */
#pragma once

#include "base/error.h"
#include "os/cancellation.h"

#include <sys/stat.h>

/* One thread's interest in the file of a name. All of it belongs to the watcher. */
struct file_watch {
    struct file_watch *next;
    const char *path;
    struct cancellation *cancellation;
    int descriptor; /* inotify's, or -1 */
    struct stat seen;
};

struct file_watcher {
    const char *folder; /* where the files are created */
    pthread_mutex_t lock;
    struct file_watch *watches;
    bool is_started;
    pthread_t thread;
    int inotify_fd;
    int stop_fd;
};

struct file_watcher file_watcher_make(const char *folder);

/* Every change after this call wakes the cancellation. The watch must stay in place. */
bool file_watch_add(struct file_watcher *watcher, struct file_watch *watch, const char *path,
                    struct cancellation *cancellation, struct error *error);
void file_watch_remove(struct file_watcher *watcher, struct file_watch *watch);

void file_watcher_free(struct file_watcher *watcher);
