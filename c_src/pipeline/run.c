#include "pipeline/run.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "pipeline/output_buffer.h"
#include "router/dispatch.h"
#include "topic/backend.h"
#include "topic/file/journal.h"

#include <inttypes.h>

#define BATCH_BYTES (768 * KIB)

enum {
    BATCH_RECORDS = 8192,
    CHECKPOINT_MS = 200,
    RULES_PAUSE_MS = 2,
    /* Bounds the memory that the journal needs after a crash. */
    CHECKPOINT_RECORDS = 250000,
};

struct run {
    struct run_order order;
    struct cancellation cancellation;
    struct gauge gauge;
    struct reader *reader;
    struct writer *writer;
    struct journal journal;
    struct step step;
    struct output_buffer output;
    struct dispatcher dispatcher;
    int64_t rules_checked_at;
    /* How many partitions the input had when the output was last compared with it. */
    size_t matched_partitions;
    size_t unsent_records;
    size_t unstored_records;
    int64_t checkpoint_due_ms;
    struct rate_limit rejection_logs[ERROR_CODE_COUNT];
};

/* Time is ordered within each of the input's partitions, and would go back where two merge. */
static bool match_output(struct run *run, struct error *error)
{
    const struct pipeline *pipeline = run->order.pipeline;
    size_t needed = run->reader->partition_count;
    size_t count = needed;
    if (needed <= run->matched_partitions) {
        return true;
    }
    if (!writer_prepare(run->writer, pipeline->output, &count, error)) {
        return false;
    }
    if (count < needed && pipeline->delay_policy != DELAY_PASS) {
        error_fail(error,
                   "%s has %zu partitions and %s only %zu, so time would go back where they merge; "
                   "add partitions to %s",
                   pipeline->input, needed, pipeline->output, count, pipeline->output);
        return false;
    }
    run->matched_partitions = needed;
    return true;
}

static bool send_batch(struct run *run, struct error *error)
{
    if (output_size(&run->output) > 0 &&
        !(match_output(run, error) && journal_announce(&run->journal, error) &&
          output_send(&run->output, run->writer, &run->step.counters, error))) {
        return false;
    }
    metrics_take(run->order.metrics, &run->step.counters);
    run->gauge.lag = reader_lag(run->reader);
    run->unstored_records += run->unsent_records;
    run->unsent_records = 0;
    return true;
}

/* The order is the promise: the position moves only past what is durable. */
static bool checkpoint(void *context, struct error *error)
{
    struct run *run = context;
    if (!send_batch(run, error) || !writer_sync(run->writer, error) ||
        !reader_commit(run->reader, error)) {
        return false;
    }
    journal_settle(&run->journal);
    run->unstored_records = 0;
    run->checkpoint_due_ms = clock_monotonic_ms() + CHECKPOINT_MS;
    return true;
}

static bool end_batch(struct run *run, struct error *error)
{
    decoder_trim(&run->step.decoder);
    activity_trim(&run->dispatcher.activity);
    bool is_due = run->unstored_records >= CHECKPOINT_RECORDS ||
                  (clock_monotonic_ms() >= run->checkpoint_due_ms && reader_has_moved(run->reader));
    reader_renew(run->reader);
    return (is_due ? checkpoint(run, error) : send_batch(run, error)) &&
           dispatcher_check(&run->dispatcher, error);
}

static void reject(struct run *run, const struct verdict *verdict)
{
    const struct origin *origin = &verdict->record.origin;
    log_limited(&run->rejection_logs[verdict->error.code],
                "%s: rejected partition %" PRId64 ", offset %" PRId64 ": %s",
                run->order.pipeline->name, origin->partition, origin->offset,
                verdict->error.message);
    output_add_letter(&run->output, verdict);
}

static void post(struct run *run, bool has_jitter, const struct verdict *verdict)
{
    step_count(&run->step, verdict);
    if (verdict->status == RESULT_REJECTED) {
        reject(run, verdict);
    }
    if (verdict->jitter.action != DELAY_PASS && !has_jitter) {
        output_add_jitter(&run->output, verdict);
    }
    if (verdict_passes(verdict)) {
        output_add_result(&run->output, &run->step, verdict);
    }
}

/* A power cut can keep an adjusted result and lose its jitter record. */
static bool lacks_jitter(struct written written, const struct verdict *verdict)
{
    return written_has(written, LINE_RESULT) && !written_has(written, LINE_ADJUSTED) &&
           verdict->jitter.action == DELAY_ADJUST && verdict->jitter.timestamp != written.timestamp;
}

/* On files, a rule that was written before a message is in force for it. */
static bool route(struct run *run, const struct record *record, struct error *error)
{
    bool has_read_more = run->rules_checked_at != run->reader->read_ahead_to;
    run->rules_checked_at = run->reader->read_ahead_to;
    return (!has_read_more || rule_store_update(run->dispatcher.book, error)) &&
           dispatch(&run->dispatcher, &run->step, record, error);
}

/* What an earlier run wrote stands, even if the clock or the schema would now decide otherwise.
 * Whether it routed the record is not known, so that is done again. */
static bool handle(struct run *run, struct cursor *cursor, struct verdict *verdict,
                   struct error *error)
{
    struct written written = journal_recall(&run->journal, verdict->record.origin.offset);
    bool has_jitter = written_has(written, LINE_ADJUSTED);
    bool is_done = written_has(written, LINE_RESULT) || written_has(written, LINE_DEAD_LETTER) ||
                   written_has(written, LINE_DISCARDED);
    struct watermark aside = cursor->watermark;
    run->unsent_records++;
    if (!step_judge(&run->step, is_done ? &aside : &cursor->watermark, has_jitter, verdict,
                    error)) {
        return false;
    }
    if (!is_done) {
        post(run, has_jitter, verdict);
    } else if (lacks_jitter(written, verdict)) {
        output_add_jitter(&run->output, verdict);
    }
    return run->order.control_consumer == NULL || verdict->status != RESULT_MESSAGE ||
           route(run, &verdict->record, error);
}

static bool is_batch_full(const struct run *run)
{
    return run->unsent_records >= BATCH_RECORDS || output_size(&run->output) >= BATCH_BYTES;
}

/* In the middle of a record, so the position must stay. */
static bool make_room(void *context, struct error *error)
{
    struct run *run = context;
    return output_size(&run->output) < 2 * BATCH_BYTES || send_batch(run, error);
}

/* What was read from a file that is now gone exists nowhere else. */
static void save_what_was_read(struct run *run, const struct error *cause)
{
    struct error error;
    if (cause->code == ERROR_POSITION_LOST && !checkpoint(run, &error)) {
        log_line("%s: %s", run->order.pipeline->name, error.message);
    }
}

static bool finish(struct run *run, struct error *error)
{
    if (!checkpoint(run, error)) {
        return false;
    }
    if (run->order.once && reader_has_moved(run->reader)) {
        error_fail(error, "the results are written, but the position was not stored because the "
                          "consumer group is changing; the next run repeats the last of them");
        return false;
    }
    return true;
}

static bool work(struct run *run, struct error *error)
{
    while (!cancellation_is_stopped(&run->cancellation)) {
        struct verdict verdict;
        struct cursor *cursor = NULL;
        enum read_result result = reader_next(run->reader, &verdict.record, &cursor, error);
        if (result == READ_END) {
            break;
        }
        if (result == READ_FAILED) {
            save_what_was_read(run, error);
            return false;
        }
        if ((result == READ_RECORD && !handle(run, cursor, &verdict, error)) ||
            ((result == READ_IDLE || is_batch_full(run)) && !end_batch(run, error))) {
            return false;
        }
        if (result == READ_IDLE) {
            reader_wait(run->reader);
        }
    }
    return finish(run, error);
}

/* Nothing is routed before all the stored rules are in force. */
static bool await_rules(struct run *run, struct error *error)
{
    struct control_consumer *board = run->order.control_consumer;
    if (board == NULL) {
        return true;
    }
    while (!board->is_ready && !board->book.is_broken &&
           !cancellation_is_stopped(&run->cancellation)) {
        run->cancellation.is_waiting = board->cancellation.is_waiting;
        pause_ms(RULES_PAUSE_MS);
    }
    run->cancellation.is_waiting = false;
    run->cancellation.was_cut_short = !board->is_ready && !board->book.is_broken;
    run->dispatcher = (struct dispatcher){
        .book = &board->book, .output = &run->output, .make_room = make_room, .context = run};
    return dispatcher_check(&run->dispatcher, error) && board->is_ready;
}

static bool open_input(struct run *run, struct error *error)
{
    const struct run_order *order = &run->order;
    run->reader = reader_open(
        &(struct reading){.config = order->config,
                          .topic = order->pipeline->input,
                          .owner = {.kind = OWNER_RUN, .pipeline = order->pipeline->name},
                          .reach = order->once ? REACH_END : REACH_FOLLOW,
                          .partition = ALL_PARTITIONS,
                          .limit = decoder_limit(&run->step.decoder),
                          .joins_group = true,
                          .settle = checkpoint,
                          .context = run,
                          .cancellation = &run->cancellation},
        error);
    return run->reader != NULL;
}

static bool open_output(struct run *run, struct error *error)
{
    const struct pipeline *pipeline = run->order.pipeline;
    run->writer = writer_open(run->order.config, &run->cancellation, error);
    if (run->writer == NULL || !match_output(run, error)) {
        return false;
    }
    run->journal =
        (struct journal){.pipeline = pipeline, .reader = run->reader, .writer = run->writer};
    return journal_open(&run->journal, error);
}

bool run_pipeline(struct run_order order, struct error *error)
{
    struct run run = {.order = order,
                      .cancellation = {.stop = order.stop},
                      .gauge = {.cancellation = &run.cancellation},
                      .step = step_make(order.config, order.pipeline),
                      .output = output_make(order.pipeline)};
    metrics_attach(order.metrics, &run.gauge);
    bool is_well = await_rules(&run, error) && open_input(&run, error) &&
                   open_output(&run, error) && work(&run, error);
    /* A stop while we wait for a broker with nothing in hand is no failure. */
    is_well |= run.cancellation.was_cut_short && run.unsent_records + run.unstored_records == 0;
    metrics_detach(order.metrics, &run.gauge);
    reader_close(run.reader);
    writer_close(run.writer);
    journal_free(&run.journal);
    output_free(&run.output);
    dispatcher_free(&run.dispatcher);
    step_free(&run.step);
    return is_well;
}
