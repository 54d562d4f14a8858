#include "cli/batch.h"

#include "base/bounds.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#define READ_SIZE (128 * KIB)
/* One read of a gzip file may give a thousand times its size. */
#define MAX_CHUNK_BYTES (2 * READ_SIZE)
/* Less input than this is done before threads would have started. */
#define CREW_WORTHY_BYTES (256 * KIB)
/* The reading thread keeps a larger one to itself, so that only one tape grows that large. */
#define MAX_CREW_MESSAGE_BYTES (2 * MIB)

enum {
    MAX_CHUNK_PIECES = 2048,
    QUIET_MS = 20,
};

struct input {
    struct batch *batch;
    int fd;
    struct splitter splitter;
    struct shown shown_name;
};

static void report_break(struct batch *batch, const struct chunk *chunk)
{
    struct error error;
    error_fail(&error,
               "%s: after a syntax error in the %s layout, nothing from the message at "
               "line %" PRIu64 ", column %" PRIu64
               " on was read; for JSON Lines, use --layout lines",
               chunk->treatment.file, layout_words[chunk->treatment.layout], chunk->broken_at.line,
               chunk->broken_at.column);
    report_error(&batch->report, &error);
    batch->incomplete = true;
    batch->is_file_broken = true;
}

static bool goes_on(const struct batch *batch)
{
    return !batch->halted && !batch->is_file_broken;
}

/* The outputs are replaced only once there is a message, or all the input has been read. */
static bool start_outputs(struct batch *batch)
{
    return sink_start(&batch->results, &batch->error) &&
           sink_start(&batch->dead_letters, &batch->error);
}

static void deliver(void *context, struct chunk *chunk)
{
    struct batch *batch = context;
    struct report *report = &batch->report;
    if (!goes_on(batch)) {
        return;
    }
    if (report->progress_is_showing && isatty(batch->results.fd)) {
        report_clear_progress(report);
    }
    batch->halted =
        !had_memory(chunk_count(chunk, &report->counters), &batch->error) ||
        (chunk->piece_count > 0 && !start_outputs(batch)) ||
        !sink_write(&batch->results, buf_text(&chunk->results), &batch->error) ||
        !sink_write(&batch->dead_letters, buf_text(&chunk->dead_letters), &batch->error);
    report->bytes_read += chunk->bytes_read;
    report->suspects_envelopes |= chunk->suspects_envelopes;
    report_rejections(report, buf_text(&chunk->rejections));
    if (chunk->is_broken && !batch->halted) {
        report_break(batch, chunk);
    }
    report_progress(report);
}

static void submit(struct batch *batch)
{
    if (batch->crew != NULL && batch->chunk.is_postponed) {
        crew_submit(batch->crew, &batch->chunk);
        return;
    }
    crew_drain(batch->crew);
    deliver(batch, &batch->chunk);
    chunk_clear(&batch->chunk, SIZE_MAX);
    if (batch->thread_count > 1 && batch->report.bytes_read >= CREW_WORTHY_BYTES) {
        batch->crew = crew_start(batch->thread_count, &batch->decoder, deliver, batch);
        batch->thread_count = 1;
    }
}

/* Handing over before each read bounds memory, and lets results out while a live pipe is quiet. */
static ssize_t hand_over_and_read(void *context, struct buf *onto)
{
    struct input *input = context;
    struct batch *batch = input->batch;
    if (batch->chunk.piece_count > 0) {
        submit(batch);
    }
    /* What is under way may end the run, which must not wait for a quiet pipe. */
    if (batch->crew != NULL && poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, QUIET_MS) <= 0) {
        crew_drain(batch->crew);
    }
    if (!goes_on(batch)) {
        errno = ECANCELED;
        return -1;
    }
    ssize_t count = file_read_some(input->fd, onto, READ_SIZE);
    batch->chunk.bytes_read += count > 0 ? (uint64_t)count : 0;
    return count;
}

static struct treatment treatment_of(const struct input *input)
{
    struct text name = text_of(input->splitter.name);
    name = text_is_utf8(name) ? name : text_of(input->shown_name.string);
    return (struct treatment){.file = input->splitter.name,
                              .topic =
                                  input->batch->dead_letters.name != NULL ? name : (struct text){0},
                              .layout = input->splitter.layout,
                              .format = input->batch->format};
}

static void take(struct input *input, const struct piece *piece)
{
    struct batch *batch = input->batch;
    struct chunk *chunk = &batch->chunk;
    bool is_huge = piece->bytes.size > MAX_CREW_MESSAGE_BYTES;
    if (is_huge) {
        submit(batch);
    }
    if (chunk->piece_count++ == 0) {
        chunk->treatment = treatment_of(input);
    }
    if (batch->crew != NULL && !is_huge) {
        chunk_postpone(chunk, piece);
    } else {
        chunk_process(chunk, &batch->decoder, piece);
    }
    chunk->piece_bytes += piece->bytes.size;
    if (chunk->piece_count == MAX_CHUNK_PIECES || chunk->piece_bytes >= MAX_CHUNK_BYTES ||
        chunk->is_broken) {
        submit(batch);
    }
}

static bool read_all(struct input *input, struct error *error)
{
    struct batch *batch = input->batch;
    struct piece piece;
    enum split_result result = SPLIT_END;
    while (goes_on(batch) &&
           (result = splitter_next(&input->splitter, &piece, error)) == SPLIT_PIECE) {
        take(input, &piece);
    }
    submit(batch);
    crew_drain(batch->crew);
    return result != SPLIT_FAILED;
}

void batch_read(struct batch *batch, struct place place)
{
    struct input input = {
        .batch = batch,
        .fd = place_is_standard(place) ? place.standard_fd : open(place.path, O_RDONLY | O_CLOEXEC),
        .splitter = {.name = place_name(place),
                     .layout = batch->layout,
                     .has_layout_option = true,
                     .defers_joined_lines = true,
                     .limit = decoder_limit(&batch->decoder),
                     .window = {.source = hand_over_and_read,
                                .context = &input,
                                .location = FIRST_LOCATION}},
    };
    struct error error;
    if (input.fd < 0) {
        error_from_errno(&error, "open", place.path);
    }
    input.shown_name = text_show(text_of(input.splitter.name));
    batch->is_file_broken = false;
    if ((input.fd < 0 || !read_all(&input, &error)) && goes_on(batch)) {
        batch->incomplete = true;
        report_error(&batch->report, &error);
    }
    splitter_free(&input.splitter);
    if (input.fd >= 0 && !place_is_standard(place)) {
        (void)close(input.fd);
    }
}

void batch_finish(struct batch *batch)
{
    crew_stop(batch->crew);
    report_clear_progress(&batch->report);
    batch->halted = batch->halted || (!batch->incomplete && !start_outputs(batch));
    struct sink *sinks[] = {&batch->results, &batch->dead_letters};
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        struct error error;
        if (!sink_close(sinks[i], &error) && !batch->halted) {
            batch->halted = true;
            batch->error = error;
        }
    }
    chunk_clear(&batch->chunk, 0);
    decoder_free(&batch->decoder);
}
