#include "topic/file/follower.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "os/log.h"
#include "topic/file/append.h"
#include "topic/stream/gap.h"

#include <inttypes.h>

#define READ_BYTES (256 * KIB)
#define FRAMING_BYTES strlen(UTF8_BOM "\r\n")
#define SAVING_MS 2000

void follower_seal(struct follower *follower)
{
    if (!follower->is_sealed) {
        follower->cursor.next.digest =
            digest_before(text_between(follower->bytes.data, follower->unread.data));
        follower->is_sealed = true;
    }
}

bool follower_fail_lost(struct follower *follower, struct error *error)
{
    int64_t size = 0;
    if (!topic_file_size(&follower->file, &size, error)) {
        return false;
    }
    int64_t offset = follower->cursor.next.offset;
    const char *fate = size < offset ? "was truncated or replaced" : "was replaced or edited";
    error_position_lost(error, &follower->reading->owner,
                        "%s %s: the first %" PRId64 " bytes, which were read, are not there as "
                        "they were, and it has %" PRId64 " now",
                        follower->file.path, follower->file.fd < 0 ? "was removed" : fate, offset,
                        size);
    return false;
}

/* Reads up to `size` bytes from the cursor on, as `unread`. */
static bool load(struct follower *follower, size_t size, struct error *error)
{
    const struct offset *next = &follower->cursor.next;
    size_t before = next->offset < DIGEST_BYTES ? (size_t)next->offset : DIGEST_BYTES;
    follower_seal(follower);
    follower->unread.size = 0;
    follower->bytes.size = 0;
    buf_trim(&follower->bytes, 4 * READ_BYTES);
    if (!topic_file_read(&follower->file, next->offset - (int64_t)before, before + size,
                         &follower->bytes, error)) {
        return false;
    }
    struct text bytes = buf_text(&follower->bytes);
    if (bytes.size < before || digest_before((struct text){bytes.data, before}) != next->digest) {
        return follower_fail_lost(follower, error);
    }
    follower->unread = text_after(bytes, before);
    const char *format = next->offset == 0 ? text_foreign_format(bytes) : NULL;
    if (format != NULL) {
        error_fail(error, "%s: not UTF-8 text (it looks like %s); the file was not read",
                   follower->file.path, format);
    }
    return format == NULL;
}

/* Cuts `unread` after its last newline, and returns whether it had one. */
static bool keep_whole_lines(struct follower *follower)
{
    follower->unread = whole_lines(follower->unread);
    return follower->unread.size > 0;
}

static bool search_newline(struct follower *follower, int64_t *end, bool *has_newline,
                           struct error *error)
{
    struct buf *bytes = &follower->file.scratch;
    follower->searched_to = 0;
    do {
        if (!topic_file_read(&follower->file, *end, READ_BYTES, bytes, error)) {
            return false;
        }
        const char *newline = memchr(buf_text(bytes).data, '\n', bytes->size);
        *has_newline = newline != NULL;
        *end += *has_newline ? newline + 1 - bytes->data : (int64_t)bytes->size;
        follower->searched_to = bytes->size > 0 ? *end : follower->searched_to;
    } while (!*has_newline && bytes->size == READ_BYTES);
    return true;
}

/* Finds where the line at the cursor ends, after its newline if it has one. Of a line that is still
 * growing only the new part is searched. It may have been trimmed and written over meanwhile, so
 * that search includes the last byte seen, and a newline calls for a search of the whole. */
static bool find_line_end(struct follower *follower, int64_t *end, bool *has_newline,
                          struct error *error)
{
    int64_t start = follower->cursor.next.offset;
    if (follower->searched_to > start) {
        *end = follower->searched_to - 1;
        if (!search_newline(follower, end, has_newline, error)) {
            return false;
        }
        if (!*has_newline) {
            return true;
        }
    }
    *end = start;
    return search_newline(follower, end, has_newline, error);
}

static void start_record(const struct follower *follower, struct record *record)
{
    *record = (struct record){.origin = {.topic = text_of(follower->reading->topic),
                                         .offset = follower->cursor.next.offset}};
}

/* Moves past a line that is too long to hold. */
static enum read_result pass_over(struct follower *follower, int64_t end, struct record *record,
                                  struct error *error)
{
    start_record(follower, record);
    record->unread_size = (uint64_t)(end - follower->cursor.next.offset) - strlen("\n");
    follower->cursor.is_moved = true;
    return topic_file_offset(&follower->file, end, &follower->cursor.next, error) ? READ_RECORD
                                                                                  : READ_FAILED;
}

/* Its producer may be in the middle of it, unless it is a whole value. */
static bool take_last_line(struct follower *follower, size_t size, struct error *error)
{
    const struct reading *reading = follower->reading;
    int64_t start = follower->cursor.next.offset;
    if (size > reading->limit + FRAMING_BYTES) {
        log_cause("%s: the line at byte %" PRId64
                  " is past the size limit, and is refused when it ends",
                  follower->file.path, start);
        return true;
    }
    if (reading->reach != REACH_END && !reading->takes_whole_line) {
        return true;
    }
    if (!load(follower, size, error)) {
        return false;
    }
    if (starts_with_whole_line(follower->unread)) {
        return true;
    }
    if (reading->reach == REACH_END && text_trim(follower->unread).size > 0) {
        log_cause("%s: the last line, at byte %" PRId64 ", is unfinished, and is read once it ends",
                  follower->file.path, start);
    }
    follower->unread.size = 0;
    return true;
}

/* Deals with a line that one read did not bring whole. Any result but READ_IDLE is final. */
static enum read_result fill_with_one_line(struct follower *follower, struct record *record,
                                           struct error *error)
{
    int64_t end = 0;
    bool has_newline = false;
    if (!find_line_end(follower, &end, &has_newline, error)) {
        return READ_FAILED;
    }
    size_t size = (size_t)(end - follower->cursor.next.offset);
    if (!has_newline) {
        return take_last_line(follower, size, error) ? READ_IDLE : READ_FAILED;
    }
    if (size > follower->reading->limit + FRAMING_BYTES) {
        return pass_over(follower, end, record, error);
    }
    if (!load(follower, size, error)) {
        return READ_FAILED;
    }
    (void)keep_whole_lines(follower);
    return READ_IDLE;
}

static void advance(struct follower *follower, size_t size)
{
    follower->unread = text_after(follower->unread, size);
    follower->cursor.next.offset += (int64_t)size;
    follower->cursor.is_moved = true;
    follower->is_sealed = false;
}

/* A run of zeros may be as long as the file once was, so it counts towards no line's size. */
static bool load_past_zeros(struct follower *follower, struct error *error)
{
    struct topic_file *file = &follower->file;
    for (;;) {
        if (!append_exclude(file, follower->cursor.next.offset, READ_BYTES,
                            follower->reading->cancellation, error)) {
            return false;
        }
        bool is_loaded = load(follower, READ_BYTES, error);
        if (!append_admit(file, error) || !is_loaded) {
            return false;
        }
        size_t zeros = hole_size(follower->unread);
        if (zeros == 0) {
            return true;
        }
        advance(follower, zeros);
    }
}

/* READ_IDLE may leave lines in `unread`. */
static enum read_result fill(struct follower *follower, struct record *record, struct error *error)
{
    if (!load_past_zeros(follower, error)) {
        return READ_FAILED;
    }
    if (follower->unread.size == 0 || keep_whole_lines(follower)) {
        return READ_IDLE;
    }
    if (!append_exclude(&follower->file, follower->cursor.next.offset, 0,
                        follower->reading->cancellation, error)) {
        return READ_FAILED;
    }
    enum read_result result = fill_with_one_line(follower, record, error);
    return append_admit(&follower->file, error) ? result : READ_FAILED;
}

static bool reopen(struct follower *follower, struct error *error)
{
    (void)topic_file_close(&follower->file);
    follower->searched_to = 0;
    return topic_file_open(&follower->file, OPEN_TO_READ, error);
}

/* When the open file has no more, a new one under its name may. */
static enum read_result fill_by_name(struct follower *follower, struct record *record,
                                     struct error *error)
{
    enum read_result result = fill(follower, record, error);
    if (result != READ_IDLE || follower->unread.size > 0 || !topic_file_is_stale(&follower->file)) {
        return result;
    }
    return reopen(follower, error) ? fill(follower, record, error) : READ_FAILED;
}

/* An editor that saves the file leaves it missing or short for a moment. */
static enum read_result fill_patiently(struct follower *follower, struct record *record,
                                       struct error *error)
{
    enum read_result result = fill_by_name(follower, record, error);
    if (result != READ_FAILED || error->code != ERROR_POSITION_LOST ||
        follower->reading->reach != REACH_FOLLOW) {
        follower->lost_until_ms = 0;
        return result;
    }
    if (follower->lost_until_ms == 0) {
        follower->lost_until_ms = clock_monotonic_ms() + SAVING_MS;
    }
    return clock_monotonic_ms() < follower->lost_until_ms && reopen(follower, error) ? READ_IDLE
                                                                                     : READ_FAILED;
}

/* False for a blank line. */
static bool take_line(struct follower *follower, struct record *record)
{
    if (follower->unread.data[0] == '\0') {
        advance(follower, hole_size(follower->unread));
    }
    struct text line = follower->unread;
    const char *newline = memchr(line.data, '\n', line.size);
    line.size = newline != NULL ? (size_t)(newline - line.data) : line.size;
    start_record(follower, record);
    advance(follower, line.size + (newline != NULL));

    line.size -= text_ends_with(line, "\r");
    line = text_without_bom(line);
    if (line.size > follower->reading->limit) {
        record->unread_size = line.size;
    } else {
        record->payload = line;
    }
    return text_starts_with(line, "{") || text_trim(line).size > 0;
}

enum read_result follower_next(struct follower *follower, struct record *record,
                               struct error *error)
{
    while (follower->cursor.next.offset < follower->stop_at) {
        if (follower->unread.size == 0) {
            enum read_result result = fill_patiently(follower, record, error);
            if (result != READ_IDLE) {
                return result;
            }
            if (follower->unread.size == 0) {
                break;
            }
        }
        if (take_line(follower, record)) {
            return READ_RECORD;
        }
    }
    return follower->reading->reach == REACH_FOLLOW ? READ_IDLE : READ_END;
}
