#include "engine/engine.h"

#include "base/clock.h"
#include "engine/time_policy.h"
#include "engine/work.h"

#include <stdlib.h>

/* No more is read ahead than this. A larger batch is decoded alone, so only one tape grows for it.
 */
#define IN_FLIGHT_BYTES (4 * MIB)

enum {
    COMMIT_MS = 200,
    /* Bounds the memory that recovery needs after a crash. */
    COMMIT_RECORDS = 250000,
    /* A sink that is not ready does not wake us to renew positions. */
    BACKPRESSURE_POLL_MS = 1000,
};

struct engine {
    struct engine_options options;
    struct sink *sink;
    size_t next_input;
    /* Batches that have been read, oldest first, and spare ones. */
    struct work *oldest;
    struct work *newest;
    size_t in_flight_count;
    size_t in_flight_bytes;
    struct work *spare;
    /* For work that no worker takes, and for a message that is rendered again. */
    struct decoder decoder;
    struct buf rendered;
    size_t uncommitted_records;
    int64_t commit_due_ms;
};

static bool is_stopped(const struct engine *engine)
{
    return cancellation_is_stopped(engine->options.cancellation);
}

static void report(const struct input *input)
{
    source_renew(input->source);
    if (input->gauge != NULL) {
        input->gauge->lag = source_lag(input->source);
    }
}

static void free_works(struct work *work)
{
    for (struct work *next = NULL; work != NULL; work = next) {
        next = work->next;
        work_free(work);
    }
}

static void sleep_until(struct engine *engine, int64_t until_ms)
{
    for (size_t i = 0; i < engine->options.input_count; i++) {
        report(&engine->options.inputs[i]);
    }
    if (engine->spare != NULL && until_ms > 0) {
        free_works(engine->spare->next);
        engine->spare->next = NULL;
        decoder_trim(&engine->spare->decoder);
    }
    decoder_trim(&engine->decoder);
    engine->rendered.size = 0;
    buf_trim(&engine->rendered, KEPT_BUFFER_BYTES);
    cancellation_sleep(engine->options.cancellation, until_ms);
}

/* False at a stop. */
static bool await_sink(struct engine *engine)
{
    bool (*is_ready)(struct sink *) = engine->sink->methods->is_ready;
    while (is_ready != NULL && !is_ready(engine->sink)) {
        if (is_stopped(engine)) {
            return false;
        }
        sleep_until(engine, clock_monotonic_ms() + BACKPRESSURE_POLL_MS);
    }
    return true;
}

static bool flush(struct engine *engine, struct error *error)
{
    engine->sink->is_full = false;
    return engine->sink->methods->flush(engine->sink, error);
}

/* The order is the promise: a position is stored only once all before it is durable. */
static bool commit(struct engine *engine, struct error *error)
{
    if (!flush(engine, error)) {
        return false;
    }
    if (engine->sink->methods->sync == NULL) {
        return true;
    }
    bool is_committed = engine->sink->methods->sync(engine->sink, error);
    for (size_t i = 0; is_committed && i < engine->options.input_count; i++) {
        is_committed = source_commit(engine->options.inputs[i].source, error);
    }
    engine->uncommitted_records = 0;
    engine->commit_due_ms = clock_monotonic_ms() + COMMIT_MS;
    return is_committed;
}

static int64_t next_commit_ms(const struct engine *engine)
{
    for (size_t i = 0; engine->sink->methods->sync != NULL && i < engine->options.input_count;
         i++) {
        if (source_is_dirty(engine->options.inputs[i].source)) {
            return engine->uncommitted_records < COMMIT_RECORDS ? engine->commit_due_ms : 0;
        }
    }
    return NO_DEADLINE;
}

static bool commit_if_due(struct engine *engine, struct error *error)
{
    return clock_monotonic_ms() < next_commit_ms(engine) || commit(engine, error);
}

/* Adjusting is rare, so it is done by rendering the message again. */
static bool render_again(struct engine *engine, const struct input *input, struct result *result,
                         struct error *error)
{
    engine->rendered.size = 0;
    decode(&engine->decoder, input->decoding, result->record);
    engine->decoder.message.timestamp = result->timestamp;
    engine->sink->methods->render(engine->sink, &engine->decoder, &engine->rendered);
    result->rendered = buf_text(&engine->rendered);
    return had_memory(engine->decoder.status == RESULT_MESSAGE && !engine->rendered.failed, error);
}

static bool write_result(struct engine *engine, const struct work *work, struct result *result,
                         struct error *error)
{
    struct sink *sink = engine->sink;
    const struct pipeline *pipeline = work->input->pipeline;
    struct jitter jitter = {.action = DELAY_PASS};
    if (pipeline != NULL && result->has_timestamp) {
        struct written written = sink->methods->recall != NULL
                                     ? sink->methods->recall(sink, result->record)
                                     : (struct written){0};
        jitter = time_policy_apply(pipeline, &work->batch.partition->position.watermark, written,
                                   result);
    }
    if (jitter.action == DELAY_ADJUST && !render_again(engine, work->input, result, error)) {
        return false;
    }
    return sink->methods->write(sink, result, jitter.action != DELAY_PASS ? &jitter : NULL, error);
}

static void move_position(struct partition *partition, struct offset offset)
{
    partition->is_dirty |= offset.value != partition->position.offset.value;
    partition->position.offset = offset;
}

/* The ordered stage. If the sink is not ready at a stop, the rest of the batch is left. */
static bool deliver(struct engine *engine, struct work *work, struct error *error)
{
    struct batch *batch = &work->batch;
    do {
        if (!work->is_submitted) {
            work_decode(work, &engine->decoder);
        }
        work->is_submitted = false;
        if (!had_memory(!work->output.failed, error)) {
            return false;
        }
        for (struct result *at = work->results; at < work->results + work->result_count; at++) {
            if (!write_result(engine, work, at, error)) {
                return false;
            }
            if (!engine->sink->is_full) {
                continue;
            }
            move_position(batch->partition, batch_offset_after(batch, at->record));
            if (!flush(engine, error)) {
                return false;
            }
            if (at->record + 1 < batch->records + batch->count && !await_sink(engine)) {
                return true;
            }
        }
    } while (work->decoded_count < batch->count);
    move_position(batch->partition, batch->end);
    return true;
}

static void recycle(struct engine *engine, struct work *work)
{
    work_clear(work);
    work->next = engine->spare;
    engine->spare = work;
}

static struct work *take_oldest(struct engine *engine)
{
    struct work *work = engine->oldest;
    if (work->is_submitted) {
        worker_pool_await(engine->options.pool, &work->job);
    }
    engine->oldest = work->next;
    engine->in_flight_count--;
    engine->in_flight_bytes -= work->size;
    return work;
}

static bool deliver_oldest(struct engine *engine, struct error *error)
{
    struct work *work = take_oldest(engine);
    const struct input *input = work->input;
    bool is_delivered = deliver(engine, work, error);
    engine->uncommitted_records += work->batch.count;
    recycle(engine, work);
    report(input);
    return is_delivered && commit_if_due(engine, error);
}

static bool deliver_all(struct engine *engine, struct error *error)
{
    while (engine->oldest != NULL) {
        if (!deliver_oldest(engine, error)) {
            return false;
        }
    }
    return true;
}

static void run_job(struct job *job)
{
    struct work *work = (struct work *)job;
    work_decode(work, &work->decoder);
}

/* A batch that comes alone stays on this thread, so light traffic wakes no other. */
static void enqueue(struct engine *engine, struct work *work)
{
    work->next = NULL;
    work->size = batch_size(&work->batch);
    work->is_submitted = engine->oldest != NULL && work->size < IN_FLIGHT_BYTES / 2;
    *(engine->oldest == NULL ? &engine->oldest : &engine->newest->next) = work;
    engine->newest = work;
    engine->in_flight_count++;
    engine->in_flight_bytes += work->size;
    if (work->is_submitted) {
        work->job.run = run_job;
        worker_pool_submit(engine->options.pool, &work->job, engine);
    }
}

/* Takes the inputs in turn. It is idle or at the end only when they all are. */
static enum poll_result poll_inputs(struct engine *engine, struct work *work, struct error *error)
{
    enum poll_result overall = POLL_END;
    for (size_t tries = 0; tries < engine->options.input_count; tries++) {
        work->input = &engine->options.inputs[engine->next_input];
        engine->next_input = (engine->next_input + 1) % engine->options.input_count;
        enum poll_result result = work->input->has_ended
                                      ? POLL_END
                                      : source_poll(work->input->source, &work->batch, error);
        if (result != POLL_IDLE && result != POLL_END) {
            return result;
        }
        batch_clear(&work->batch);
        work->input->has_ended = result == POLL_END;
        overall = result == POLL_IDLE ? POLL_IDLE : overall;
    }
    return overall;
}

static enum poll_result read_batch(struct engine *engine, struct work **work, struct error *error)
{
    *work = engine->spare != NULL ? engine->spare : calloc(1, sizeof **work);
    if (!allocated(*work, error)) {
        return POLL_FAILED;
    }
    engine->spare = (*work)->next;
    (*work)->sink = engine->sink;
    enum poll_result result = poll_inputs(engine, *work, error);
    if (result != POLL_BATCH) {
        recycle(engine, *work);
    }
    return result;
}

static bool take_batch(struct engine *engine, struct work *work, struct error *error)
{
    const struct sink_methods *methods = engine->sink->methods;
    if (methods->prepare != NULL && !methods->prepare(engine->sink, error)) {
        recycle(engine, work);
        return false;
    }
    enqueue(engine, work);
    while (engine->in_flight_bytes >= IN_FLIGHT_BYTES ||
           engine->in_flight_count >= worker_pool_depth(engine->options.pool)) {
        if (!deliver_oldest(engine, error)) {
            return false;
        }
    }
    return true;
}

static bool idle(struct engine *engine, struct error *error)
{
    if (!deliver_all(engine, error) || !flush(engine, error) || !commit_if_due(engine, error)) {
        return false;
    }
    int64_t until_ms = engine->sink->is_finished ? 0 : next_commit_ms(engine);
    if (engine->sink->flush_due_ms > 0 && engine->sink->flush_due_ms < until_ms) {
        until_ms = engine->sink->flush_due_ms;
    }
    for (size_t i = 0; i < engine->options.input_count; i++) {
        int64_t due_ms = engine->options.inputs[i].source->poll_due_ms;
        until_ms = due_ms < until_ms ? due_ms : until_ms;
    }
    sleep_until(engine, until_ms);
    return true;
}

/* What was read may exist nowhere else, as from a pipe or from a file that is now gone. A source
 * that failed otherwise may be in no state to commit. */
static enum engine_outcome save_what_was_read(struct engine *engine, struct error *error)
{
    const struct error cause = *error;
    struct sink *sink = engine->sink;
    bool is_saved = deliver_all(engine, error);
    if (is_saved && cause.code == ERROR_POSITION_LOST) {
        is_saved = commit(engine, error);
    } else if (is_saved) {
        is_saved = flush(engine, error) &&
                   (sink->methods->sync == NULL || sink->methods->sync(sink, error));
    }
    *error = is_saved ? cause : *error;
    return is_saved ? ENGINE_SOURCE_FAILED : ENGINE_SINK_FAILED;
}

static enum engine_outcome run(struct engine *engine, struct error *error)
{
    enum poll_result result = POLL_BATCH;
    while (result != POLL_END && !engine->sink->is_finished && await_sink(engine) &&
           !is_stopped(engine)) {
        struct work *work = NULL;
        bool is_well = true;
        result = read_batch(engine, &work, error);
        if (result == POLL_BATCH) {
            is_well = take_batch(engine, work, error);
        } else if (result == POLL_IDLE) {
            is_well = idle(engine, error);
        } else if (result == POLL_REVOKED) {
            is_well = deliver_all(engine, error) && commit(engine, error);
        } else if (result == POLL_FAILED) {
            return save_what_was_read(engine, error);
        }
        if (!is_well) {
            return ENGINE_SINK_FAILED;
        }
    }
    if (!deliver_all(engine, error) || !commit(engine, error)) {
        return ENGINE_SINK_FAILED;
    }
    return result == POLL_END || engine->sink->is_finished ? ENGINE_ENDED : ENGINE_STOPPED;
}

enum engine_outcome engine_run(struct engine_options options, struct error *error)
{
    struct engine engine = {.options = options,
                            .sink = options.sink,
                            .commit_due_ms = clock_monotonic_ms() + COMMIT_MS};
    enum engine_outcome outcome = run(&engine, error);
    while (engine.oldest != NULL) {
        work_free(take_oldest(&engine));
    }
    free_works(engine.spare);
    decoder_free(&engine.decoder);
    buf_free(&engine.rendered);
    return outcome;
}
