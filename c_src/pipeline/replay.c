#include "pipeline/replay.h"

#include "base/bounds.h"
#include "os/log.h"
#include "topic/backend.h"
#include "topic/file/state.h"
#include "topic/stream/stream.h"

#include <inttypes.h>

#define BATCH_BYTES (4 * MIB)

/* One reading of the letters. */
struct pass {
    const struct replay_order *order;
    struct patience *patience;
    struct writer *writer; /* NULL for a pass that only looks */
    bool reports;
    bool has_failed; /* to send */
    struct revival revival;
};

static struct keeper keeper_of(const struct replay_order *order)
{
    return (struct keeper){.kind = KEEPER_REPLAY, .pipeline = order->pipeline->name};
}

static bool may_go_on(const struct pass *pass, struct problem *problem)
{
    if (patience_is_stopped(pass->patience)) {
        problem_set(problem, "the replay was stopped before its end");
        return false;
    }
    return true;
}

static bool settle(struct pass *pass, struct reader *reader, struct problem *problem)
{
    return revival_send(&pass->revival, pass->writer, problem) &&
           (pass->writer == NULL || reader == NULL || reader_commit(reader, problem)) &&
           may_go_on(pass, problem);
}

static bool is_batch_over(const struct pass *pass)
{
    return pass->revival.size >= BATCH_BYTES || patience_is_stopped(pass->patience);
}

static bool take_records(struct pass *pass, struct reader *reader, struct problem *problem)
{
    for (;;) {
        struct record line;
        struct cursor *cursor = NULL;
        struct error error;
        enum read_result result = reader_next(reader, &line, &cursor, problem);
        if (result == READ_END || result == READ_FAILED) {
            return result == READ_END && settle(pass, reader, problem);
        }
        if (result == READ_IDLE) {
            reader_wait(reader);
        } else if (!revival_take(&pass->revival, &line, &error) && pass->reports) {
            log_line("%s, partition %" PRId64 ", offset %" PRId64 ": %s", reader->reading.topic,
                     line.origin.partition, line.origin.offset, error.message);
        }
        if (is_batch_over(pass) && !settle(pass, reader, problem)) {
            return false;
        }
    }
}

static bool read_errors(struct pass *pass, struct problem *problem)
{
    struct reader *reader = reader_open(&(struct reading){.config = pass->order->config,
                                                          .topic = pass->order->pipeline->errors,
                                                          .keeper = keeper_of(pass->order),
                                                          .reach = REACH_END,
                                                          .partition = ALL_PARTITIONS,
                                                          .limit = written_line_limit(),
                                                          .patience = pass->patience},
                                        problem);
    bool is_read = reader != NULL && take_records(pass, reader, problem);
    reader_close(reader);
    return is_read;
}

static bool take_piece(void *context, const struct piece *piece, struct problem *problem)
{
    struct pass *pass = context;
    struct record line = piece_record(piece);
    struct error error;
    if (!revival_take(&pass->revival, &line, &error)) {
        log_line("%s:%" PRIu64 ": %s", pass->order->file, piece->start.line, error.message);
    }
    pass->has_failed = is_batch_over(pass) && !settle(pass, NULL, problem);
    return !pass->has_failed;
}

/* The letters before a fault in the file are replayed all the same. */
static bool read_file(struct pass *pass, struct problem *problem)
{
    const struct replay_order *order = pass->order;
    struct problem cause;
    bool is_read = split_file(order->file, envelope_limit(order->config->max_message_bytes),
                              order->stop, take_piece, pass, &cause);
    if (!pass->has_failed && !settle(pass, NULL, problem)) {
        return false;
    }
    if (!is_read) {
        *problem = cause;
    }
    return is_read;
}

static bool make_pass(const struct replay_order *order, bool writes, bool reports,
                      struct revival_counts *counts, struct problem *problem)
{
    struct patience patience = {.stop = order->stop};
    struct pass pass = {.order = order,
                        .patience = &patience,
                        .writer = writes ? writer_open(order->config, &patience, problem) : NULL,
                        .reports = reports,
                        .revival = revival_make(order->config, order->pipeline, !order->file)};
    bool is_made = (!writes || pass.writer != NULL) &&
                   (order->file != NULL ? read_file : read_errors)(&pass, problem);
    *counts = pass.revival.counts;
    revival_free(&pass.revival);
    writer_close(pass.writer);
    return is_made;
}

bool replay(struct replay_order order, struct revival_counts *counts, struct problem *problem)
{
    if (order.file != NULL || order.is_dry) {
        return make_pass(&order, !order.is_dry, true, counts, problem);
    }
    /* Letters that stay dead are written again beyond the position. Looking first spares the topic
     * those copies when there is nothing to recover. */
    struct keeper keeper = keeper_of(&order);
    int claim = -1;
    bool is_done =
        state_claim(order.config, &keeper, &claim, problem) &&
        make_pass(&order, false, true, counts, problem) &&
        (counts->appended + counts->resent == 0 || make_pass(&order, true, false, counts, problem));
    state_release(claim);
    return is_done;
}
