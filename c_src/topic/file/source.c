/* A follower with a stored position. */
#include "os/log.h"
#include "topic/file/append.h"
#include "topic/file/backend.h"
#include "topic/file/follower.h"
#include "topic/file/state.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Asking is portable, works on network file systems, and needs no watch for each subscriber. The
 * pauses grow from a millisecond while the file is quiet. */
enum {
    LONGEST_PAUSE_MS = 25
};

struct file_reader {
    struct reader base;
    struct follower follower;
    atomic_int pause_ms; /* one thread may wait while another reads */
};

static enum read_result next(struct reader *base, struct record *record, struct cursor **cursor,
                             struct error *error)
{
    struct file_reader *reader = (struct file_reader *)base;
    enum read_result result = follower_next(&reader->follower, record, error);
    *cursor = &reader->follower.cursor;
    base->read_ahead_to = (*cursor)->next.offset + (int64_t)reader->follower.unread.size;
    if (result == READ_RECORD) {
        atomic_store_explicit(&reader->pause_ms, 0, memory_order_relaxed);
    }
    return result;
}

static void seal(struct reader *base)
{
    follower_seal(&((struct file_reader *)base)->follower);
}

static void wait_for_more(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    reader->pause_ms += reader->pause_ms < LONGEST_PAUSE_MS;
    pause_ms(reader->pause_ms);
}

enum {
    SLOT_COUNT = 3
};

static void list_slots(struct cursor *cursor, struct field_slot slots[SLOT_COUNT])
{
    slots[0] = (struct field_slot){"offset", &cursor->next.offset, NULL};
    slots[1] = (struct field_slot){"digest", &cursor->next.digest, NULL};
    slots[2] =
        (struct field_slot){"last_timestamp", &cursor->watermark.last, &cursor->watermark.has_last};
}

static bool store(struct reader *base, struct cursor *cursors, size_t count, struct error *error)
{
    struct file_reader *reader = (struct file_reader *)base;
    char path[PATH_MAX];
    struct field_slot slots[SLOT_COUNT];
    if (count == 0 || !cursors->is_moved) {
        return true;
    }
    /* Or a power cut could leave the position past the end of what a producer never synced. A file
     * system that cannot be written has nothing to sync. */
    if (reader->follower.file.fd >= 0 && fdatasync(reader->follower.file.fd) != 0 &&
        errno != EROFS && errno != EINVAL) {
        error_from_errno(error, "sync", reader->follower.file.path);
        return false;
    }
    list_slots(cursors, slots);
    cursors->is_moved = !state_path_of(path, base->reading.config, &base->reading.owner, error) ||
                        !state_store(path, slots, SLOT_COUNT, true, error);
    return !cursors->is_moved;
}

static int64_t lag(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    struct error unused;
    int64_t size = 0;
    int64_t offset = reader->follower.cursor.next.offset;
    return topic_file_size(&reader->follower.file, &size, &unused) && size > offset ? size - offset
                                                                                    : 0;
}

static void close_reader(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    (void)topic_file_close(&reader->follower.file);
    buf_free(&reader->follower.bytes);
    free(reader);
}

static bool survey(struct file_reader *reader, struct error *error)
{
    struct topic_file *file = &reader->follower.file;
    enum reach reach = reader->base.reading.reach;
    int64_t size = 0;
    int64_t end = 0;
    if (file->fd < 0 && reach == REACH_END) {
        error_fail(error, "the topic %s does not exist: there is no file %s",
                   reader->base.reading.topic, file->path);
        return false;
    }
    if (file->fd < 0 && reach == REACH_FOLLOW && reader->base.reading.start == NULL &&
        config_reads_topic(reader->base.reading.config, reader->base.reading.topic)) {
        log_cause("waiting for the file %s", file->path);
    }
    if (!append_exclude(file, 0, 0, reader->base.reading.cancellation, error)) {
        return false;
    }
    bool surveyed = topic_file_size(file, &size, error) &&
                    topic_file_last_line(file, size, &end, error) &&
                    topic_file_offset(file, 0, &reader->follower.cursor.first, error) &&
                    topic_file_offset(file, end, &reader->follower.cursor.end, error);
    reader->follower.stop_at = reach == REACH_FOLLOW ? INT64_MAX : size;
    return append_admit(file, error) && surveyed;
}

static bool load_position(struct file_reader *reader, struct error *error)
{
    const struct reading *reading = &reader->base.reading;
    struct cursor *cursor = &reader->follower.cursor;
    char path[PATH_MAX];
    struct field_slot slots[SLOT_COUNT];
    cursor->next = reading->from_end ? cursor->end : cursor->first;
    if (reading->start != NULL) {
        cursor->next = *reading->start;
        return true;
    }
    list_slots(cursor, slots);
    return reading->owner.kind == OWNER_NONE ||
           (state_path_of(path, reading->config, &reading->owner, error) &&
            state_load(path, &reading->owner, slots, SLOT_COUNT, &cursor->is_stored, error));
}

static bool find_position(struct file_reader *reader, struct error *error)
{
    struct cursor *cursor = &reader->follower.cursor;
    struct offset found = {.digest = -1};
    bool is_found =
        load_position(reader, error) &&
        (cursor->next.offset < 0 ||
         topic_file_offset(&reader->follower.file, cursor->next.offset, &found, error)) &&
        (found.digest == cursor->next.digest || follower_fail_lost(&reader->follower, error));
    cursor->is_lost = !is_found && error->code == ERROR_POSITION_LOST;
    return is_found || (cursor->is_lost && reader->base.reading.reach == REACH_NONE);
}

struct reader *file_reader_open(const struct reading *reading, struct error *error)
{
    static const struct reader_methods methods = {next, wait_for_more, seal, store,
                                                  lag,  close_reader,  NULL};
    struct file_reader *reader = malloc(sizeof *reader);
    if (!allocated(reader, error)) {
        return NULL;
    }
    *reader =
        (struct file_reader){.base = {.methods = &methods,
                                      .reading = *reading,
                                      .partition_count = 1,
                                      .is_assigned = true,
                                      .cursors = &reader->follower.cursor,
                                      .cursor_count = 1},
                             .follower = {.reading = &reader->base.reading, .is_sealed = true}};
    if (!topic_file_name(&reader->follower.file, reading->config, reading->topic, error) ||
        !reader_check_partition(&reader->base, error) ||
        !topic_file_open(&reader->follower.file, OPEN_TO_READ, error) || !survey(reader, error) ||
        !find_position(reader, error)) {
        close_reader(&reader->base);
        return NULL;
    }
    return &reader->base;
}
