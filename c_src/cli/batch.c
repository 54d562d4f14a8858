#include "cli/batch.h"

#include "base/bounds.h"
#include "base/file.h"
#include "pipeline/lines.h"
#include "term/result.h"
#include "term/write.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define READ_SIZE (128 * KIB)

struct input {
    struct batch *batch;
    int fd;
    struct splitter splitter;
    struct shown shown_name;
};

static void flush(struct batch *batch)
{
    if (batch->report.progress_is_showing && isatty(batch->results.fd)) {
        report_clear_progress(&batch->report);
    }
    batch->halted = batch->halted || !sink_flush(&batch->results, &batch->problem) ||
                    !sink_flush(&batch->dead_letters, &batch->problem);
    report_flush(&batch->report);
}

/* Writing before each read bounds memory, and lets results out while a live pipe is quiet. */
static ssize_t flush_and_read(void *context, struct buf *onto)
{
    struct input *input = context;
    flush(input->batch);
    if (input->batch->halted) {
        errno = ECANCELED;
        return -1;
    }
    ssize_t count = file_read_some(input->fd, onto, READ_SIZE);
    input->batch->report.bytes_read += count > 0 ? (uint64_t)count : 0;
    return count;
}

static void write_result(struct batch *batch, const struct message *message,
                         const struct origin *origin)
{
    struct buf *out = &batch->results.pending;
    tally_message(&batch->report.tally, &batch->examiner.tape, message);
    if (batch->format == FORMAT_JSON) {
        write_result_line(out, &batch->examiner.tape, message, NULL, origin);
        return;
    }
    size_t mark = etf_length_begin(out);
    etf_version(out);
    etf_message(out, &batch->normalizer, &batch->examiner.tape, message, NULL, origin);
    etf_length_end(out, mark);
}

static void reject(struct input *input, const struct piece *piece, struct record record,
                   const struct error *error)
{
    struct batch *batch = input->batch;
    if (error->code == ERROR_UNAVAILABLE) {
        problem_out_of_memory(&batch->problem);
        batch->halted = true;
        return;
    }
    /* An offset into an envelope's payload is not one into the file. */
    struct position position = piece->start;
    if (error->offset != NO_OFFSET && record.payload.data == piece->bytes.data) {
        position = position_after(position, (struct text){piece->bytes.data, error->offset});
    }
    report_rejection(&batch->report, input->splitter.name, position, error);
    if (batch->dead_letters.name == NULL) {
        return;
    }
    if (record.origin.topic.data == NULL) {
        struct text name = text_of(input->splitter.name);
        record.origin =
            (struct origin){.topic = text_is_utf8(name) ? name : text_of(input->shown_name.string),
                            .offset = (int64_t)piece->start.offset};
    }
    record = record_within(record, batch->normalizer.max_message_bytes);
    write_dead_letter(&batch->dead_letters.pending, &record, error, (struct attempt){0});
}

static bool looks_like_envelope(const struct batch *batch, const struct error *error)
{
    const struct tape *tape = &batch->examiner.tape;
    return !batch->examiner.reads_envelopes && error->code == ERROR_MISSING_FIELD &&
           tape_find_key(tape, tape->tokens, text_of("payload")) != NULL;
}

/* Returns whether the file can be read on. */
static bool process(struct input *input, const struct piece *piece)
{
    struct batch *batch = input->batch;
    struct record record = piece_record(piece);
    struct message message;
    struct error error;
    enum finding finding = examine(&batch->examiner, &record, &message, &error);
    if (finding == FOUND_MESSAGE) {
        write_result(batch, &message, record.origin.topic.data != NULL ? &record.origin : NULL);
        return true;
    }
    if (finding == FOUND_TOMBSTONE) {
        batch->report.tally.tombstones++;
        return true;
    }
    batch->report.suspects_envelopes |= looks_like_envelope(batch, &error);
    reject(input, piece, record, &error);
    bool piece_is_broken = error.breaks_syntax && record.payload.data == piece->bytes.data;
    return input->splitter.layout == LAYOUT_LINES || !(piece_is_broken || piece->unclosed);
}

static bool read_all(struct input *input, struct problem *problem)
{
    struct piece piece;
    enum split_result result = SPLIT_END;
    while (!input->batch->halted &&
           (result = splitter_next(&input->splitter, &piece, problem)) == SPLIT_PIECE) {
        if (!process(input, &piece)) {
            problem_set(problem,
                        "%s: after a syntax error in the %s layout, nothing from the message at "
                        "line %" PRIu64 ", column %" PRIu64
                        " on was read; for JSON Lines, use --layout lines",
                        input->splitter.name, layout_words[input->splitter.layout],
                        piece.start.line, piece.start.column);
            return false;
        }
    }
    return result != SPLIT_FAILED;
}

void batch_read(struct batch *batch, struct place place)
{
    struct input input = {
        .batch = batch,
        .fd = place_is_standard(place) ? place.standard_fd : open(place.path, O_RDONLY | O_CLOEXEC),
        .splitter = {.name = place_name(place),
                     .layout = batch->layout,
                     .limit = examiner_limit(&batch->examiner),
                     .window = {.source = flush_and_read,
                                .context = &input,
                                .position = FIRST_POSITION}},
    };
    struct problem problem;
    if (input.fd < 0) {
        problem_from_errno(&problem, "open", place.path);
    }
    input.shown_name = text_show(text_of(input.splitter.name));
    if ((input.fd < 0 || !read_all(&input, &problem)) && !batch->halted) {
        batch->incomplete = true;
        report_problem(&batch->report, &problem);
    }
    splitter_free(&input.splitter);
    if (input.fd >= 0 && !place_is_standard(place)) {
        (void)close(input.fd);
    }
}

void batch_finish(struct batch *batch)
{
    report_clear_progress(&batch->report);
    struct sink *sinks[] = {&batch->results, &batch->dead_letters};
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        struct problem problem;
        if (!sink_close(sinks[i], &problem) && !batch->halted) {
            batch->halted = true;
            batch->problem = problem;
        }
    }
    examiner_free(&batch->examiner);
}
