/* Appends lines under a lock on the file, since a run, a replay and a node may all write one topic.
 * With the lock held, a last line that has no newline is not one that they are busy with. */
#include "base/clock.h"
#include "base/file.h"
#include "files/files.h"
#include "files/topic_file.h"
#include "service/log.h"
#include "topic/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    /* How long another program's producer, which takes no lock, gets to finish its line. */
    UNFINISHED_LINE_WAIT_MS = 1000,
    RETRY_PAUSE_MS = 2,
    MAX_OUTLETS = 1024,
};

struct outlet {
    struct roster_entry entry;
    bool is_named;
    struct topic_file file;
    bool is_synced;
    /* A line that stays unfinished may be a torn one of ours, and must not block the file. */
    bool ends_any_line;
};

struct file_writer {
    struct writer base;
    struct roster outlets;
};

static bool fail_writing(const struct topic_file *file, struct problem *problem)
{
    problem_from_errno(problem, "write to", file->path);
    return false;
}

static bool sync_outlet(struct outlet *outlet, struct problem *problem)
{
    outlet->is_synced = outlet->is_synced || outlet->file.fd < 0 || fdatasync(outlet->file.fd) == 0;
    return outlet->is_synced || fail_writing(&outlet->file, problem);
}

/* Lines written to a file that was moved away or removed would reach nobody. */
static bool reopen_if_stale(struct outlet *outlet, struct problem *problem)
{
    struct topic_file *file = &outlet->file;
    if (!topic_file_is_stale(file)) {
        return true;
    }
    if (!sync_outlet(outlet, problem)) {
        return false;
    }
    /* A process that was killed may have left lines that we will count as written. */
    outlet->is_synced = false;
    return (topic_file_close(file) || fail_writing(file, problem)) &&
           topic_file_open(file, true, problem);
}

static struct outlet *find_outlet(struct file_writer *writer, const char *topic,
                                  struct problem *problem)
{
    struct outlet *outlet = roster_find(&writer->outlets, topic, sizeof *outlet, problem);
    if (outlet != NULL && !outlet->is_named) {
        outlet->is_named = topic_file_name(&outlet->file, writer->base.config, topic, problem);
    }
    return outlet != NULL && outlet->is_named ? outlet : NULL;
}

static bool lock(const struct topic_file *file, struct patience *patience, struct problem *problem)
{
    while (flock(file->fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || !patience_lasts_to_drain(patience)) {
            problem_from_errno(problem, "lock", file->path);
            return false;
        }
        pause_ms(RETRY_PAUSE_MS);
    }
    return true;
}

/* The last line, which is empty when the file ends in a newline. */
struct tail {
    int64_t start;
    int64_t end;
};

static bool find_tail(struct topic_file *file, struct tail *tail, struct problem *problem)
{
    return topic_file_size(file, &tail->end, problem) &&
           topic_file_last_line(file, tail->end, &tail->start, problem);
}

static bool trim(const struct topic_file *file, struct tail tail, struct problem *problem)
{
    log_line("trimmed %" PRId64 " bytes of a line that was never finished from %s",
             tail.end - tail.start, file->path);
    return ftruncate(file->fd, tail.start) == 0 || fail_writing(file, problem);
}

/* Leaves the file ending in a newline, without harming a line that anyone else wrote. */
static bool mend(struct outlet *outlet, struct problem *problem)
{
    struct topic_file *file = &outlet->file;
    int64_t deadline = clock_monotonic_ms() + UNFINISHED_LINE_WAIT_MS;
    for (;;) {
        struct tail tail;
        bool is_whole = false;
        if (!find_tail(file, &tail, problem)) {
            return false;
        }
        if (tail.start == tail.end) {
            return true;
        }
        if (!topic_file_is_whole(file, tail.start, &is_whole, problem)) {
            return false;
        }
        if (!is_whole && file->is_ours) {
            return trim(file, tail, problem);
        }
        bool is_overdue = clock_monotonic_ms() >= deadline;
        if (is_whole || (is_overdue && outlet->ends_any_line)) {
            return file_write_all(file->fd, text_of("\n")) || fail_writing(file, problem);
        }
        if (is_overdue) {
            problem_set(problem,
                        "%s ends in an unfinished line, at byte %" PRId64 ", which appending would "
                        "break; if its producer is gone, add a newline",
                        file->path, tail.start);
            return false;
        }
        pause_ms(RETRY_PAUSE_MS);
    }
}

static bool append(struct topic_file *file, struct text lines, struct problem *problem)
{
    if (file_write_all(file->fd, lines)) {
#ifdef SYNC_FILE_RANGE_WRITE
        /* Only a hint: the disk works while we do, and leaves little for the sync to wait for. */
        (void)sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
        return true;
    }
    (void)fail_writing(file, problem);
    /* As on a full disk. If this fails too, the next writer mends the file. */
    struct problem unused;
    struct tail tail;
    if (find_tail(file, &tail, &unused) && tail.start < tail.end) {
        (void)trim(file, tail, &unused);
    }
    return false;
}

/* Appends `lines`, which may be none, and finds the new end if `end` is given. */
static bool visit(struct writer *base, const char *topic, struct text lines, struct mark *end,
                  struct problem *problem)
{
    struct outlet *outlet = find_outlet((struct file_writer *)base, topic, problem);
    if (outlet == NULL || !reopen_if_stale(outlet, problem) ||
        !lock(&outlet->file, base->patience, problem)) {
        return false;
    }
    struct topic_file *file = &outlet->file;
    int64_t size = 0;
    outlet->is_synced &= lines.size == 0;
    bool visited = mend(outlet, problem) && (lines.size == 0 || append(file, lines, problem)) &&
                   (end == NULL || (topic_file_size(file, &size, problem) &&
                                    topic_file_mark(file, size, end, problem)));
    return (flock(file->fd, LOCK_UN) == 0 || fail_writing(file, problem)) && visited;
}

bool file_writer_find_end(struct writer *writer, const char *topic, struct mark *end,
                          struct problem *problem)
{
    return visit(writer, topic, text_of(""), end, problem);
}

static bool prepare(struct writer *writer, const char *topic, size_t *partition_count,
                    struct problem *problem)
{
    *partition_count = 1;
    return visit(writer, topic, text_of(""), NULL, problem);
}

static bool sync_all(struct writer *base, struct problem *problem)
{
    struct roster_entry *at = ((struct file_writer *)base)->outlets.newest;
    while (at != NULL && sync_outlet((struct outlet *)at, problem)) {
        at = at->next;
    }
    return at == NULL;
}

static void close_outlets(struct file_writer *writer)
{
    for (struct roster_entry *at = writer->outlets.newest; at != NULL; at = at->next) {
        (void)topic_file_close(&((struct outlet *)at)->file); /* what counts has been synced */
    }
    roster_free(&writer->outlets);
}

/* Rules may name any number of topics. The pipelines share half of the descriptors for them. */
static bool has_many_outlets(const struct file_writer *writer)
{
    size_t count = writer->outlets.table.count;
    return count >= MAX_OUTLETS ||
           (long)(2 * count * writer->base.config->pipeline_count) >= sysconf(_SC_OPEN_MAX);
}

static bool send_routed(struct file_writer *writer, struct parcels *parcels,
                        struct problem *problem)
{
    if (has_many_outlets(writer)) {
        if (!sync_all(&writer->base, problem)) {
            return false;
        }
        close_outlets(writer);
    }
    struct outlet *outlet = find_outlet(writer, parcels->topic, problem);
    if (outlet == NULL) {
        return false;
    }
    /* A pipeline's input may have other producers too. */
    outlet->file.is_ours = !config_reads_topic(writer->base.config, parcels->topic);
    outlet->ends_any_line = true;
    if (visit(&writer->base, parcels->topic, buf_text(&parcels->lines), NULL, problem)) {
        return true;
    }
    if (problem->code != ERROR_REFUSED) {
        return false;
    }
    for (; parcels->refused_count < parcels->count; parcels->refused_count++) {
        parcels->items[parcels->refused_count].refusal = "its file cannot be opened for appending";
    }
    return true;
}

static bool send(struct writer *writer, struct parcels *parcels, struct problem *problem)
{
    return parcels->is_routed
               ? send_routed((struct file_writer *)writer, parcels, problem)
               : visit(writer, parcels->topic, buf_text(&parcels->lines), NULL, problem);
}

static void close_writer(struct writer *base)
{
    close_outlets((struct file_writer *)base);
    free(base);
}

struct writer *file_writer_open(const struct config *config, struct patience *patience,
                                struct problem *problem)
{
    static const struct writer_methods methods = {prepare, send, sync_all, close_writer};
    struct file_writer *writer = malloc(sizeof *writer);
    if (!allocated(writer, problem)) {
        return NULL;
    }
    *writer = (struct file_writer){.base = {&methods, config, patience}};
    return &writer->base;
}
