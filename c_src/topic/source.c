#include "topic/source.h"

#include <inttypes.h>

bool reader_commit(struct reader *reader, struct error *error)
{
    reader_seal(reader);
    return !reader_has_moved(reader) ||
           reader_store(reader, reader->cursors, reader->cursor_count, error);
}

bool reader_has_moved(const struct reader *reader)
{
    for (size_t i = 0; i < reader->cursor_count; i++) {
        if (reader->cursors[i].is_moved) {
            return true;
        }
    }
    return false;
}

bool reader_is_at_first_end(const struct reader *reader)
{
    for (size_t i = 0; i < reader->cursor_count; i++) {
        if (reader->cursors[i].next.offset < reader->cursors[i].end.offset) {
            return false;
        }
    }
    return reader->is_assigned;
}

void reader_close(struct reader *reader)
{
    if (reader != NULL) {
        reader->methods->close(reader);
    }
}

bool reader_check_partition(const struct reader *reader, struct error *error)
{
    const struct reading *reading = &reader->reading;
    size_t count = reader->partition_count;
    if (reading->partition == ONLY_PARTITION && count > 1) {
        error_fail(error,
                   "the topic %s has %zu partitions, and time is ordered only within one; give "
                   "partition: a number or :all",
                   reading->topic, count);
    } else if (reading->partition >= 0 && (size_t)reading->partition >= count) {
        error_fail(error, "the topic %s has no partition %" PRId32 "; its last is %zu",
                   reading->topic, reading->partition, count - 1);
    } else {
        return true;
    }
    error->code = ERROR_BAD_REQUEST;
    return false;
}
