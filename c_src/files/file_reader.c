/* Follows a topic's file by its name. Only whole lines are kept between reads, and each read starts
 * a little before the position, so a file that was cut or replaced is noticed before any of it is
 * used. */
#include "base/bounds.h"
#include "files/files.h"
#include "files/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)

/* Asking is portable, works on network file systems, and needs no watch for each subscriber. */
enum {
    LONGEST_PAUSE_MS = 16
};

struct file_reader {
    struct reader base;
    struct cursor cursor;
    struct topic_file file;
    struct buf bytes;
    struct text unread; /* the lines in `bytes` from the cursor on */
    bool is_sealed;
    /* With REACH_END, lines that start here or later are left. */
    int64_t stop_at;
    /* How far the last search for a newline got. */
    int64_t searched_to;
    int pause_ms;
};

static void seal(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    if (!reader->is_sealed) {
        reader->cursor.next.digest =
            digest_before(text_between(reader->bytes.data, reader->unread.data));
        reader->is_sealed = true;
    }
}

static bool fail_lost(struct file_reader *reader, struct problem *problem)
{
    int64_t size = 0;
    if (!topic_file_size(&reader->file, &size, problem)) {
        return false;
    }
    int64_t offset = reader->cursor.next.offset;
    const char *fate = size < offset ? "was truncated or replaced" : "was replaced or edited";
    problem_position_lost(problem, &reader->base.reading.keeper,
                          "%s %s: the first %" PRId64 " bytes, which were read, are not there as "
                          "they were, and it has %" PRId64 " now",
                          reader->file.path, reader->file.fd < 0 ? "was removed" : fate, offset,
                          size);
    return false;
}

/* Reads up to `size` bytes from the cursor on, as `unread`. */
static bool load(struct file_reader *reader, size_t size, struct problem *problem)
{
    const struct mark *next = &reader->cursor.next;
    size_t before = next->offset < DIGEST_BYTES ? (size_t)next->offset : DIGEST_BYTES;
    seal(&reader->base);
    reader->unread.size = 0;
    if (!topic_file_read(&reader->file, next->offset - (int64_t)before, before + size,
                         &reader->bytes, problem)) {
        return false;
    }
    struct text bytes = buf_text(&reader->bytes);
    if (bytes.size < before || digest_before((struct text){bytes.data, before}) != next->digest) {
        return fail_lost(reader, problem);
    }
    reader->unread = text_after(bytes, before);
    const char *format = next->offset == 0 ? text_foreign_format(bytes) : NULL;
    if (format != NULL) {
        problem_set(problem, "%s: not UTF-8 text (it looks like %s); the file was not read",
                    reader->file.path, format);
    }
    return format == NULL;
}

/* Cuts `unread` after its last newline, and returns whether it had one. */
static bool keep_whole_lines(struct file_reader *reader)
{
    const char *newline = memrchr(reader->unread.data, '\n', reader->unread.size);
    reader->unread.size = newline != NULL ? (size_t)(newline + 1 - reader->unread.data) : 0;
    return newline != NULL;
}

static bool search_newline(struct file_reader *reader, int64_t *end, bool *has_newline,
                           struct problem *problem)
{
    struct buf *bytes = &reader->file.scratch;
    reader->searched_to = 0;
    do {
        if (!topic_file_read(&reader->file, *end, READ_BYTES, bytes, problem)) {
            return false;
        }
        const char *newline = memchr(buf_text(bytes).data, '\n', bytes->size);
        *has_newline = newline != NULL;
        *end += *has_newline ? newline + 1 - bytes->data : (int64_t)bytes->size;
        reader->searched_to = bytes->size > 0 ? *end : reader->searched_to;
    } while (!*has_newline && bytes->size == READ_BYTES);
    return true;
}

/* Finds where the line at the cursor ends, after its newline if it has one. Of a line that is still
 * growing only the new part is searched. It may have been trimmed and written over meanwhile, so
 * that search includes the last byte seen, and a newline calls for a search of the whole. */
static bool find_line_end(struct file_reader *reader, int64_t *end, bool *has_newline,
                          struct problem *problem)
{
    int64_t start = reader->cursor.next.offset;
    if (reader->searched_to > start) {
        *end = reader->searched_to - 1;
        if (!search_newline(reader, end, has_newline, problem)) {
            return false;
        }
        if (!*has_newline) {
            return true;
        }
    }
    *end = start;
    return search_newline(reader, end, has_newline, problem);
}

static void start_record(const struct file_reader *reader, struct record *record)
{
    *record = (struct record){.origin = {.topic = text_of(reader->base.reading.topic),
                                         .offset = reader->cursor.next.offset}};
}

/* Moves past a line that is too long to hold. */
static enum read_result pass_over(struct file_reader *reader, int64_t end, bool has_newline,
                                  struct record *record, struct problem *problem)
{
    start_record(reader, record);
    record->unread_size = (uint64_t)(end - reader->cursor.next.offset) - has_newline;
    reader->cursor.is_moved = true;
    return topic_file_mark(&reader->file, end, &reader->cursor.next, problem) ? READ_RECORD
                                                                              : READ_FAILED;
}

/* Deals with a line that one read did not bring whole. Any result but READ_IDLE is final. */
static enum read_result fill_with_one_line(struct file_reader *reader, struct record *record,
                                           struct problem *problem)
{
    int64_t start = reader->cursor.next.offset;
    int64_t end = 0;
    bool has_newline = false;
    bool takes_last_line = reader->base.reading.reach == REACH_END;
    if (!find_line_end(reader, &end, &has_newline, problem) ||
        (!has_newline && takes_last_line && reader->file.is_ours &&
         !topic_file_is_whole(&reader->file, start, &takes_last_line, problem))) {
        return READ_FAILED;
    }
    if (!has_newline && !takes_last_line) {
        return READ_IDLE;
    }
    if ((uint64_t)(end - start) > reader->base.reading.limit + strlen(UTF8_BOM "\r\n")) {
        return pass_over(reader, end, has_newline, record, problem);
    }
    if (!load(reader, (size_t)(end - start), problem)) {
        return READ_FAILED;
    }
    if (has_newline) {
        (void)keep_whole_lines(reader);
    }
    return READ_IDLE;
}

/* READ_IDLE may leave lines in `unread`. */
static enum read_result fill(struct file_reader *reader, struct record *record,
                             struct problem *problem)
{
    if (!load(reader, READ_BYTES, problem)) {
        return READ_FAILED;
    }
    bool has_bytes = reader->unread.size > 0;
    return !has_bytes || keep_whole_lines(reader) ? READ_IDLE
                                                  : fill_with_one_line(reader, record, problem);
}

/* When the open file has no more, a new one under its name may. */
static enum read_result fill_by_name(struct file_reader *reader, struct record *record,
                                     struct problem *problem)
{
    enum read_result result = fill(reader, record, problem);
    if (result != READ_IDLE || reader->unread.size > 0 || !topic_file_is_stale(&reader->file)) {
        return result;
    }
    (void)topic_file_close(&reader->file);
    reader->searched_to = 0;
    return topic_file_open(&reader->file, false, problem) ? fill(reader, record, problem)
                                                          : READ_FAILED;
}

/* False for a blank line. */
static bool take_line(struct file_reader *reader, struct record *record)
{
    struct text line = reader->unread;
    const char *newline = memchr(line.data, '\n', line.size);
    line.size = newline != NULL ? (size_t)(newline - line.data) : line.size;
    size_t taken = line.size + (newline != NULL);
    start_record(reader, record);
    reader->unread = text_after(reader->unread, taken);
    reader->cursor.next.offset += (int64_t)taken;
    reader->cursor.is_moved = true;
    reader->is_sealed = false;

    line.size -= text_ends_with(line, "\r");
    line = text_after(line, text_starts_with(line, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
    if (line.size > reader->base.reading.limit) {
        record->unread_size = line.size;
    } else {
        record->payload = line;
    }
    return text_starts_with(line, "{") || text_trim(line).size > 0;
}

static enum read_result next(struct reader *base, struct record *record, struct cursor **cursor,
                             struct problem *problem)
{
    struct file_reader *reader = (struct file_reader *)base;
    *cursor = &reader->cursor;
    while (reader->cursor.next.offset < reader->stop_at) {
        if (reader->unread.size == 0) {
            enum read_result result = fill_by_name(reader, record, problem);
            if (result != READ_IDLE) {
                return result;
            }
            if (reader->unread.size == 0) {
                break;
            }
            reader->pause_ms = 0;
        }
        if (take_line(reader, record)) {
            return READ_RECORD;
        }
    }
    return base->reading.reach == REACH_FOLLOW ? READ_IDLE : READ_END;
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
        (struct field_slot){"last_timestamp", &cursor->timeline.last, &cursor->timeline.has_last};
}

static bool store(struct reader *base, struct cursor *cursors, size_t count,
                  struct problem *problem)
{
    struct file_reader *reader = (struct file_reader *)base;
    char path[PATH_MAX];
    struct field_slot slots[SLOT_COUNT];
    if (count == 0 || !cursors->is_moved) {
        return true;
    }
    /* Or a power cut could leave the position past the end of what a producer never synced. A file
     * system that cannot be written has nothing to sync. */
    if (reader->file.fd >= 0 && fdatasync(reader->file.fd) != 0 && errno != EROFS &&
        errno != EINVAL) {
        problem_from_errno(problem, "sync", reader->file.path);
        return false;
    }
    list_slots(cursors, slots);
    cursors->is_moved =
        !state_path_of(path, base->reading.config, &base->reading.keeper, problem) ||
        !state_store(path, slots, SLOT_COUNT, true, problem);
    return !cursors->is_moved;
}

static int64_t lag(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    struct problem unused;
    int64_t size = 0;
    int64_t offset = reader->cursor.next.offset;
    return topic_file_size(&reader->file, &size, &unused) && size > offset ? size - offset : 0;
}

static void close_reader(struct reader *base)
{
    struct file_reader *reader = (struct file_reader *)base;
    (void)topic_file_close(&reader->file);
    buf_free(&reader->bytes);
    free(reader);
}

static bool survey(struct file_reader *reader, struct problem *problem)
{
    struct topic_file *file = &reader->file;
    enum reach reach = reader->base.reading.reach;
    int64_t size = 0;
    int64_t end = 0;
    if (file->fd < 0 && reach == REACH_END) {
        problem_set(problem, "the topic %s does not exist: there is no file %s",
                    reader->base.reading.topic, file->path);
        return false;
    }
    bool surveyed = topic_file_size(file, &size, problem) &&
                    topic_file_last_line(file, size, &end, problem) &&
                    topic_file_mark(file, 0, &reader->cursor.first, problem) &&
                    topic_file_mark(file, end, &reader->cursor.end, problem);
    reader->stop_at = reach == REACH_FOLLOW ? INT64_MAX : size;
    return surveyed;
}

static bool load_position(struct file_reader *reader, struct problem *problem)
{
    const struct reading *reading = &reader->base.reading;
    struct cursor *cursor = &reader->cursor;
    char path[PATH_MAX];
    struct field_slot slots[SLOT_COUNT];
    cursor->next = reading->from_end ? cursor->end : cursor->first;
    if (reading->start != NULL) {
        cursor->next = *reading->start;
        return true;
    }
    list_slots(cursor, slots);
    return reading->keeper.kind == KEEPER_NONE ||
           (state_path_of(path, reading->config, &reading->keeper, problem) &&
            state_load(path, &reading->keeper, slots, SLOT_COUNT, &cursor->is_stored, problem));
}

static bool find_position(struct file_reader *reader, struct problem *problem)
{
    struct cursor *cursor = &reader->cursor;
    struct mark found = {.digest = -1};
    bool is_found = load_position(reader, problem) &&
                    (cursor->next.offset < 0 ||
                     topic_file_mark(&reader->file, cursor->next.offset, &found, problem)) &&
                    (found.digest == cursor->next.digest || fail_lost(reader, problem));
    cursor->is_lost = !is_found && problem->code == ERROR_POSITION_LOST;
    return is_found || (cursor->is_lost && reader->base.reading.reach == REACH_NONE);
}

struct reader *file_reader_open(const struct reading *reading, struct problem *problem)
{
    static const struct reader_methods methods = {next,  wait_for_more, seal,
                                                  store, lag,           close_reader};
    struct file_reader *reader = malloc(sizeof *reader);
    if (!allocated(reader, problem)) {
        return NULL;
    }
    *reader = (struct file_reader){.base = {.methods = &methods,
                                            .reading = *reading,
                                            .partition_count = 1,
                                            .cursors = &reader->cursor,
                                            .cursor_count = 1},
                                   .is_sealed = true};
    if (!topic_file_name(&reader->file, reading->config, reading->topic, problem) ||
        !reader_check_partition(&reader->base, problem) ||
        !topic_file_open(&reader->file, false, problem) || !survey(reader, problem) ||
        !find_position(reader, problem)) {
        close_reader(&reader->base);
        return NULL;
    }
    return &reader->base;
}
