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
    struct cancellation *cancellation;
    struct writer *writer; /* NULL for a pass that only looks */
    bool reports;
    bool has_failed; /* to send */
    struct revival revival;
};

static struct position_owner owner_of(const struct replay_order *order)
{
    return (struct position_owner){.kind = OWNER_REPLAY, .pipeline = order->pipeline->name};
}

static bool may_go_on(const struct pass *pass, struct error *error)
{
    if (cancellation_is_stopped(pass->cancellation)) {
        error_fail(error, "the replay was stopped before its end");
        return false;
    }
    return true;
}

static bool settle(struct pass *pass, struct reader *reader, struct error *error)
{
    return revival_send(&pass->revival, pass->writer, error) &&
           (pass->writer == NULL || reader == NULL || reader_commit(reader, error)) &&
           may_go_on(pass, error);
}

static bool is_batch_over(const struct pass *pass)
{
    return pass->revival.size >= BATCH_BYTES || cancellation_is_stopped(pass->cancellation);
}

static bool take_records(struct pass *pass, struct reader *reader, struct error *error)
{
    for (;;) {
        struct record line;
        struct cursor *cursor = NULL;
        struct error rejection;
        enum read_result result = reader_next(reader, &line, &cursor, error);
        if (result == READ_END || result == READ_FAILED) {
            return result == READ_END && settle(pass, reader, error);
        }
        if (result == READ_IDLE) {
            reader_wait(reader);
        } else if (!revival_take(&pass->revival, &line, &rejection) && pass->reports) {
            log_line("%s, partition %" PRId64 ", offset %" PRId64 ": %s", reader->reading.topic,
                     line.origin.partition, line.origin.offset, rejection.message);
        }
        if (is_batch_over(pass) && !settle(pass, reader, error)) {
            return false;
        }
    }
}

static bool read_errors(struct pass *pass, struct error *error)
{
    struct reader *reader = reader_open(&(struct reading){.config = pass->order->config,
                                                          .topic = pass->order->pipeline->errors,
                                                          .owner = owner_of(pass->order),
                                                          .reach = REACH_END,
                                                          .partition = ALL_PARTITIONS,
                                                          .limit = written_line_limit(),
                                                          .cancellation = pass->cancellation},
                                        error);
    bool is_read = reader != NULL && take_records(pass, reader, error);
    reader_close(reader);
    return is_read;
}

static bool take_piece(void *context, const struct piece *piece, struct error *error)
{
    struct pass *pass = context;
    struct record line = piece_record(piece);
    struct error rejection;
    if (!revival_take(&pass->revival, &line, &rejection)) {
        log_line("%s:%" PRIu64 ": %s", pass->order->file, piece->start.line, rejection.message);
    }
    pass->has_failed = is_batch_over(pass) && !settle(pass, NULL, error);
    return !pass->has_failed;
}

/* The letters before a fault in the file are replayed all the same. */
static bool read_file(struct pass *pass, struct error *error)
{
    const struct replay_order *order = pass->order;
    struct error cause;
    bool is_read = split_file(order->file, envelope_limit(order->config->max_message_bytes),
                              order->stop, take_piece, pass, &cause);
    if (!pass->has_failed && !settle(pass, NULL, error)) {
        return false;
    }
    if (!is_read) {
        *error = cause;
    }
    return is_read;
}

static bool make_pass(const struct replay_order *order, bool writes, bool reports,
                      struct revival_counts *counts, struct error *error)
{
    struct cancellation cancellation = {.stop = order->stop};
    struct pass pass = {.order = order,
                        .cancellation = &cancellation,
                        .writer = writes ? writer_open(order->config, &cancellation, error) : NULL,
                        .reports = reports,
                        .revival = revival_make(order->config, order->pipeline, !order->file)};
    bool is_made = (!writes || pass.writer != NULL) &&
                   (order->file != NULL ? read_file : read_errors)(&pass, error);
    *counts = pass.revival.counts;
    revival_free(&pass.revival);
    writer_close(pass.writer);
    return is_made;
}

bool replay(struct replay_order order, struct revival_counts *counts, struct error *error)
{
    if (order.file != NULL || order.is_dry) {
        return make_pass(&order, !order.is_dry, true, counts, error);
    }
    /* Letters that stay dead are written again beyond the position. Looking first spares the topic
     * those copies when there is nothing to recover. */
    struct position_owner owner = owner_of(&order);
    int claim = -1;
    bool is_done =
        state_claim(order.config, &owner, &claim, error) &&
        make_pass(&order, false, true, counts, error) &&
        (counts->appended + counts->resent == 0 || make_pass(&order, true, false, counts, error));
    state_release(claim);
    return is_done;
}
