#include "topic/file/follower.h"

#include "base/clock.h"
#include "os/log.h"
#include "topic/file/append.h"
#include "topic/stream/gap.h"

#include <inttypes.h>

#define FRAMING_BYTES strlen(UTF8_BOM "\r\n")

enum {
    /* An editor that saves the file leaves it missing or short for a moment. */
    SAVING_MS = 2000
};

bool follower_fail_lost(struct follower *follower, struct error *error)
{
    int64_t size = 0;
    if (!topic_file_size(&follower->file, &size, error)) {
        return false;
    }
    int64_t offset = follower->partition.read.value;
    const char *fate = size < offset ? "was truncated or replaced" : "was replaced or edited";
    error_position_lost(error, &follower->source->options.owner,
                        "%s %s: the first %" PRId64 " bytes, which were read, are not there as "
                        "they were, and it has %" PRId64 " now",
                        follower->file.path, follower->file.fd < 0 ? "was removed" : fate, offset,
                        size);
    return false;
}

/* Reads up to `size` bytes from the read offset on into the batch, as `bytes`. */
static bool load(struct follower *follower, size_t size, struct batch *batch, struct text *bytes,
                 struct error *error)
{
    const struct offset *next = &follower->partition.read;
    size_t before = next->value < DIGEST_BYTES ? (size_t)next->value : DIGEST_BYTES;
    batch->has_digests = true;
    batch->bytes_offset = next->value - (int64_t)before;
    if (!topic_file_read(&follower->file, batch->bytes_offset, before + size, &batch->bytes,
                         error)) {
        return false;
    }
    struct text all = buf_text(&batch->bytes);
    if (all.size < before || digest_before((struct text){all.data, before}) != next->digest) {
        return follower_fail_lost(follower, error);
    }
    *bytes = text_after(all, before);
    const char *format = next->value == 0 ? text_foreign_format(all) : NULL;
    if (format != NULL) {
        error_fail(error, "%s: not UTF-8 text (it looks like %s); the file was not read",
                   follower->file.path, format);
    }
    return format == NULL;
}

static bool search_newline(struct follower *follower, int64_t *end, bool *has_newline,
                           struct error *error)
{
    struct buf *bytes = &follower->file.scratch;
    follower->searched_to = 0;
    do {
        if (!topic_file_read(&follower->file, *end, BATCH_BYTES, bytes, error)) {
            return false;
        }
        const char *newline = memchr(buf_text(bytes).data, '\n', bytes->size);
        *has_newline = newline != NULL;
        *end += *has_newline ? newline + 1 - bytes->data : (int64_t)bytes->size;
        follower->searched_to = bytes->size > 0 ? *end : follower->searched_to;
    } while (!*has_newline && bytes->size == BATCH_BYTES);
    return true;
}

/* Finds where the line at the read offset ends, after its newline if it has one. Of a line that is
 * still growing only the new part is searched. It may have been trimmed and written over meanwhile,
 * so that search includes the last byte seen, and a newline calls for a search of the whole. */
static bool find_line_end(struct follower *follower, int64_t *end, bool *has_newline,
                          struct error *error)
{
    int64_t start = follower->partition.read.value;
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

static void add_record(const struct follower *follower, struct batch *batch, struct record *record,
                       struct text line)
{
    line.size -= text_ends_with(line, "\r");
    line = text_without_bom(line);
    bool is_too_long = line.size > follower->source->options.limit;
    record->unread_size = is_too_long ? line.size : 0;
    record->payload = is_too_long ? (struct text){0} : line;
    if (text_starts_with(line, "{") || text_trim(line).size > 0) {
        batch_add(batch, record);
    }
}

static struct record first_record(const struct follower *follower)
{
    return (struct record){.origin = {.topic = text_of(follower->source->options.topic),
                                      .offset = follower->partition.read.value}};
}

/* Makes records of lines that `load` has read, and moves the read offset past them. */
static void take_lines(struct follower *follower, struct text lines, struct batch *batch)
{
    struct record record = first_record(follower);
    int64_t *offset = &record.origin.offset;
    while (lines.size > 0 && batch->count < BATCH_RECORDS && *offset < follower->stop_at) {
        size_t size = lines.data[0] == '\0' ? hole_size(lines) : 0;
        if (size == 0) {
            const char *newline = memchr(lines.data, '\n', lines.size);
            size = newline != NULL ? (size_t)(newline - lines.data) : lines.size;
            add_record(follower, batch, &record, (struct text){lines.data, size});
            size += newline != NULL;
        }
        lines = text_after(lines, size);
        *offset += (int64_t)size;
    }
    /* Of very short lines, most of a full read would have to be read again. */
    size_t taken = (size_t)(*offset - follower->partition.read.value);
    follower->read_size = lines.size > taken ? 2 * taken + DIGEST_BYTES : BATCH_BYTES;
    follower->partition.read =
        (struct offset){*offset, digest_before(text_between(batch->bytes.data, lines.data))};
}

/* Its producer may be in the middle of it, unless it is a whole value. */
static bool take_last_line(struct follower *follower, size_t size, struct batch *batch,
                           struct error *error)
{
    const struct source_options *options = &follower->source->options;
    int64_t start = follower->partition.read.value;
    struct text line;
    if (size > options->limit + FRAMING_BYTES) {
        log_cause("%s: the line at byte %" PRId64
                  " is past the size limit, and is refused when it ends",
                  follower->file.path, start);
        return true;
    }
    if (options->mode != READ_TO_END && !options->takes_whole_line) {
        return true;
    }
    if (!load(follower, size, batch, &line, error)) {
        return false;
    }
    if (starts_with_whole_line(line)) {
        take_lines(follower, line, batch);
    } else if (options->mode == READ_TO_END && text_trim(line).size > 0) {
        log_cause("%s: the last line, at byte %" PRId64 ", is unfinished, and is read once it ends",
                  follower->file.path, start);
    }
    return true;
}

/* Deals with a line that one read did not bring whole. */
static bool take_long_line(struct follower *follower, struct batch *batch, struct error *error)
{
    int64_t end = 0;
    bool has_newline = false;
    struct text line = {0};
    if (!find_line_end(follower, &end, &has_newline, error)) {
        return false;
    }
    size_t size = (size_t)(end - follower->partition.read.value);
    if (!has_newline) {
        return take_last_line(follower, size, batch, error);
    }
    if (size > follower->source->options.limit + FRAMING_BYTES) {
        struct record record = first_record(follower);
        record.unread_size = size - strlen("\n");
        batch_add(batch, &record);
        return topic_file_offset(&follower->file, end, &follower->partition.read, error);
    }
    if (!load(follower, size, batch, &line, error)) {
        return false;
    }
    take_lines(follower, whole_lines(line), batch);
    return true;
}

static bool fill(struct follower *follower, struct batch *batch, struct error *error)
{
    struct topic_file *file = &follower->file;
    struct cancellation *cancellation = follower->source->options.cancellation;
    int64_t start = follower->partition.read.value;
    size_t size = follower->read_size > 0 ? follower->read_size : BATCH_BYTES;
    struct text bytes;
    if (!append_exclude(file, start, (int64_t)size, cancellation, error)) {
        return false;
    }
    bool is_loaded = load(follower, size, batch, &bytes, error);
    if (!append_admit(file, error) || !is_loaded) {
        return false;
    }
    /* A run of zeros may be as long as the file once was, so it counts towards no line's size. */
    struct text lines = whole_lines(bytes);
    lines.size = lines.size > 0 ? lines.size : hole_size(bytes);
    if (lines.size > 0 || bytes.size == 0) {
        take_lines(follower, lines, batch);
        return true;
    }
    if (!append_exclude(file, start, 0, cancellation, error)) {
        return false;
    }
    bool is_taken = take_long_line(follower, batch, error);
    return append_admit(file, error) && is_taken;
}

static bool reopen(struct follower *follower, struct error *error)
{
    (void)topic_file_close(&follower->file);
    follower->searched_to = 0;
    return topic_file_open(&follower->file, OPEN_TO_READ, error);
}

/* When the open file has no more, a new one under its name may. */
static bool fill_by_name(struct follower *follower, struct batch *batch, struct error *error)
{
    int64_t start = follower->partition.read.value;
    if (!fill(follower, batch, error)) {
        return false;
    }
    if (follower->partition.read.value > start || !topic_file_is_stale(&follower->file)) {
        return true;
    }
    return reopen(follower, error) && fill(follower, batch, error);
}

static enum poll_result await_saving(struct follower *follower)
{
    if (follower->lost_until_ms == 0) {
        follower->lost_until_ms = clock_monotonic_ms() + SAVING_MS;
    }
    follower->source->poll_due_ms = follower->lost_until_ms;
    return clock_monotonic_ms() < follower->lost_until_ms ? POLL_IDLE : POLL_FAILED;
}

enum poll_result follower_poll(struct follower *follower, struct batch *batch, struct error *error)
{
    bool follows = follower->source->options.mode == READ_FOLLOWING;
    int64_t start = follower->partition.read.value;
    follower->partition.is_at_end = false;
    if (start >= follower->stop_at) {
        return POLL_END;
    }
    if (follower->lost_until_ms != 0 && !reopen(follower, error)) {
        return POLL_FAILED;
    }
    if (!fill_by_name(follower, batch, error)) {
        return follows && error->code == ERROR_POSITION_LOST ? await_saving(follower) : POLL_FAILED;
    }
    follower->lost_until_ms = 0;
    batch->partition = &follower->partition;
    batch->end = follower->partition.read;
    if (batch->end.value > start) {
        return POLL_BATCH;
    }
    follower->partition.is_at_end = follows;
    return follows ? POLL_IDLE : POLL_END;
}
