#include "topic/file/journal.h"

#include "os/log.h"
#include "topic/envelope.h"
#include "topic/file/backend.h"
#include "topic/file/state.h"

#include <stdlib.h>

enum {
    SLOT_COUNT = 2 + 2 * JOURNAL_TOPIC_COUNT
};

struct slots {
    struct field_slot items[SLOT_COUNT];
};

static struct slots list_slots(struct journal *journal)
{
    struct offset *ends = journal->ends;
    return (struct slots){{{"input", &journal->reach.offset, NULL},
                           {"input_digest", &journal->reach.digest, NULL},
                           {"output", &ends[0].offset, NULL},
                           {"output_digest", &ends[0].digest, NULL},
                           {"errors", &ends[1].offset, NULL},
                           {"errors_digest", &ends[1].digest, NULL},
                           {"jitter", &ends[2].offset, NULL},
                           {"jitter_digest", &ends[2].digest, NULL}}};
}

static const char *topic_at(const struct pipeline *pipeline, size_t index)
{
    const char *const topics[JOURNAL_TOPIC_COUNT] = {pipeline->output, pipeline->errors,
                                                     pipeline->jitter};
    return topics[index];
}

static bool find_path(char path[PATH_MAX], const struct config *config,
                      const struct pipeline *pipeline, struct error *error)
{
    return data_path(path, config, error, "positions/%s/journal", pipeline->name);
}

static bool is_unused(const struct journal *journal)
{
    return journal->reader->reading.config->uses_kafka;
}

static bool remember(struct journal *journal, struct text line, struct error *error)
{
    struct recognized found = {0};
    if (line.data == NULL || !recognize_line(line, &found) ||
        !text_is(found.origin.topic, journal->pipeline->input) ||
        found.origin.offset < journal->reader->cursors->next.offset) {
        return true;
    }
    if (journal->line_count == journal->line_capacity) {
        struct written *grown = array_grow(journal->lines, &journal->line_capacity,
                                           journal->line_count + 1, sizeof *grown);
        if (!allocated(grown, error)) {
            return false;
        }
        journal->lines = grown;
    }
    journal->lines[journal->line_count++] =
        (struct written){found.origin.offset, found.timestamp, 1U << found.kind};
    if (found.has_timestamp && journal->pipeline->delay_policy != DELAY_PASS) {
        watermark_advance(&journal->reader->cursors->watermark, found.timestamp);
    }
    return true;
}

/* Opens one of the pipeline's files at a mark. */
static struct reader *open_at(const struct journal *journal, const char *topic,
                              const struct offset *mark, struct error *error)
{
    struct reading reading = journal->reader->reading;
    reading.topic = topic;
    reading.start = mark;
    reading.reach = REACH_FOLLOW;
    reading.limit = written_line_limit();
    return file_reader_open(&reading, error);
}

static bool read_back(struct journal *journal, size_t index, bool was_writing, struct error *error)
{
    const char *topic = topic_at(journal->pipeline, index);
    struct reader *reader = open_at(journal, topic, &journal->ends[index], error);
    if (reader == NULL) {
        /* The file was rotated or edited, which is its owner's right. */
        if (error->code == ERROR_POSITION_LOST && was_writing) {
            log_line("%s: %s has changed since the last run broke off, so its last records repeat",
                     journal->pipeline->name, topic);
        }
        return error->code == ERROR_POSITION_LOST;
    }
    struct record record;
    struct cursor *cursor = NULL;
    enum read_result result = READ_RECORD;
    while ((result = reader_next(reader, &record, &cursor, error)) == READ_RECORD &&
           remember(journal, record.payload, error)) {
    }
    reader_close(reader);
    return result == READ_IDLE;
}

static int compare_offsets(const void *a, const void *b)
{
    int64_t first = ((const struct written *)a)->offset;
    int64_t second = ((const struct written *)b)->offset;
    return (first > second) - (first < second);
}

/* In a replaced input, the offsets in the lines that were read back are of other records. */
static bool check_reach(const struct journal *journal, struct error *error)
{
    struct reader *input = open_at(journal, journal->pipeline->input, &journal->reach, error);
    reader_close(input);
    return input != NULL;
}

bool journal_recover(struct journal *journal, struct error *error)
{
    struct reader *reader = journal->reader;
    bool is_found = false;
    /* A journal without its position is left from one that was deleted. */
    if (is_unused(journal) || !reader->cursors->is_stored) {
        return true;
    }
    if (!find_path(journal->path, reader->reading.config, journal->pipeline, error) ||
        !state_load(journal->path, &reader->reading.owner, list_slots(journal).items, SLOT_COUNT,
                    &is_found, error)) {
        return false;
    }
    bool was_writing = is_found && journal->reach.offset > reader->cursors->next.offset;
    for (size_t i = 0; is_found && i < JOURNAL_TOPIC_COUNT; i++) {
        if (!read_back(journal, i, was_writing, error)) {
            return false;
        }
    }
    if (journal->line_count > 0) {
        qsort(journal->lines, journal->line_count, sizeof *journal->lines, compare_offsets);
    }
    return !was_writing || check_reach(journal, error);
}

static bool note(struct journal *journal, bool syncs, struct error *error)
{
    reader_seal(journal->reader);
    const struct offset *read = &journal->reader->cursors->next;
    if (journal->is_settled || read->offset > journal->reach.offset) {
        journal->reach = *read;
    }
    for (size_t i = 0; journal->is_settled && i < JOURNAL_TOPIC_COUNT; i++) {
        if (!file_writer_find_end(journal->writer, topic_at(journal->pipeline, i),
                                  &journal->ends[i], error)) {
            return false;
        }
    }
    return state_store(journal->path, list_slots(journal).items, SLOT_COUNT, syncs, error);
}

bool journal_open(struct journal *journal, struct error *error)
{
    if (is_unused(journal)) {
        return true;
    }
    struct reader *reader = journal->reader;
    /* This mends their ends, and has the next sync cover the lines that will count as written. */
    for (size_t i = 0, partitions = 0; i < JOURNAL_TOPIC_COUNT; i++) {
        if (!writer_prepare(journal->writer, topic_at(journal->pipeline, i), &partitions, error)) {
            return false;
        }
    }
    if (!find_path(journal->path, reader->reading.config, journal->pipeline, error) ||
        !journal_recover(journal, error)) {
        return false;
    }
    journal_settle(journal);
    reader->cursors->is_moved = !reader->cursors->is_stored;
    return note(journal, true, error) && reader_commit(reader, error);
}

struct written journal_recall(struct journal *journal, int64_t offset)
{
    struct written all = {.offset = offset};
    for (; journal->next < journal->line_count && journal->lines[journal->next].offset <= offset;
         journal->next++) {
        struct written line = journal->lines[journal->next];
        all.kinds |= line.offset == offset ? line.kinds : 0;
        all.timestamp = written_has(line, LINE_RESULT) ? line.timestamp : all.timestamp;
    }
    return all;
}

/* It needs no sync: after a power cut, an older note only makes for a longer search. */
bool journal_announce(struct journal *journal, struct error *error)
{
    bool is_noted = is_unused(journal) || note(journal, false, error);
    journal->is_settled = false;
    return is_noted;
}

void journal_settle(struct journal *journal)
{
    journal->is_settled = journal->next == journal->line_count;
    if (journal->is_settled) {
        journal_free(journal);
    }
}

void journal_free(struct journal *journal)
{
    free(journal->lines);
    journal->lines = NULL;
    journal->line_count = journal->line_capacity = journal->next = 0;
}

bool journal_forget(const struct config *config, const struct pipeline *pipeline,
                    struct error *error)
{
    char path[PATH_MAX];
    return config->uses_kafka ||
           (find_path(path, config, pipeline, error) && state_store(path, NULL, 0, true, error));
}
