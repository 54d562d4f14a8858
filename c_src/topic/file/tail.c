#include "topic/file/tail.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/file.h"
#include "os/log.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Whether the bytes start as a line of ours does, or are the zeros that a power cut leaves. */
static bool starts_like_ours(struct text bytes)
{
    static const char *const starts[] = {"{\"type\":\"", "{\"topic\":\"", "{\"receiverTag\":\""};
    bytes.size = strnlen(bytes.data, bytes.size);
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t size = strlen(starts[i]);
        if (memcmp(bytes.data, starts[i], size < bytes.size ? size : bytes.size) == 0) {
            return true;
        }
    }
    return false;
}

/* Then whoever began its last line is gone. */
static bool is_unchanged_since_boot(const struct topic_file *file)
{
    struct stat status;
    int64_t booted_at_us = clock_read_us(CLOCK_REALTIME) - clock_read_us(CLOCK_BOOTTIME);
    return fstat(file->fd, &status) == 0 && status.st_mtime < booted_at_us / 1000000 - 1;
}

static enum tail_state judge(const struct topic_file *file, struct text line)
{
    if (starts_with_whole_line(line)) {
        return TAIL_FINAL;
    }
    if (file->is_ours) {
        return starts_like_ours(line) ? TAIL_TORN : TAIL_FINAL;
    }
    return is_unchanged_since_boot(file) ? TAIL_FINAL : TAIL_UNFINISHED;
}

bool tail_find(struct topic_file *file, struct tail *tail, struct error *error)
{
    if (!topic_file_size(file, &tail->end, error) ||
        !topic_file_last_line(file, tail->end, &tail->start, error)) {
        return false;
    }
    int64_t size = tail->end - tail->start;
    tail->state = size == 0 ? TAIL_EMPTY : TAIL_FINAL;
    if (size == 0 || (size > file->longest_line && !file->is_ours)) {
        return true;
    }
    struct buf line = {0};
    bool is_read = topic_file_read(file, tail->start, (size_t)size, &line, error);
    if (is_read) {
        tail->state = judge(file, buf_text(&line));
    }
    buf_free(&line);
    return is_read;
}

bool tail_repair(struct topic_file *file, struct error *error)
{
    struct tail tail;
    if (!tail_find(file, &tail, error)) {
        return false;
    }
    if (tail.state == TAIL_TORN) {
        log_warning("trimmed %" PRId64 " bytes of a line that was never finished from %s",
                    tail.end - tail.start, file->path);
        return ftruncate(file->fd, tail.start) == 0 || topic_file_fail_writing(file, error);
    }
    return tail.state == TAIL_EMPTY || file_write_all(file->fd, text_of("\n")) ||
           topic_file_fail_writing(file, error);
}
