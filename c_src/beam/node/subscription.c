#include "beam/node/subscription.h"

#include "beam/node/batch_encoder.h"
#include "beam/node/monitor.h"
#include "beam/node/receipt.h"
#include "engine/engine.h"
#include "term/result.h"
#include "term/write.h"

#include <stdlib.h>

/* Small enough that other callers on the connection hardly wait behind one, and large enough that
 * acknowledging each costs little. */
#define SENT_BATCH_BYTES (192 * KIB)

struct subscription {
    struct task task;
    struct sink sink;
    struct process process;
    /* The connection's thread changes these. */
    _Atomic int64_t demand;
    atomic_bool is_cancelled;

    struct subscription_options options;
    struct source *source;
    /* For each partition: the timestamp to start from is yet to come. */
    bool *is_seeking;
    struct batch_encoder encoder;
    struct metrics *metrics;
    struct counters counters;
    struct buf pid;
    struct buf frames;
    struct caller caller;
    char storage[];
};

static struct subscription *subscription_of(const struct sink *sink)
{
    return (void *)((char *)sink - offsetof(struct subscription, sink));
}

/* `{:loadnorm, pid, ` */
static size_t begin_event(struct subscription *subscription)
{
    struct buf *out = &subscription->frames;
    size_t mark = signal_begin_message(out, subscription->caller.pid);
    etf_tuple(out, 3);
    etf_atom(out, "loadnorm");
    buf_append(out, buf_text(&subscription->pid));
    return mark;
}

static void render(const struct sink *sink, struct decoder *decoder, struct buf *out)
{
    batch_encoder_render(&subscription_of(sink)->options, decoder, out);
}

static bool write_result(struct sink *sink, const struct result *result,
                         const struct jitter *jitter, struct error *error)
{
    (void)error;
    struct subscription *subscription = subscription_of(sink);
    const struct source *source = subscription->source;
    /* It reads one partition, or all in their order. */
    bool *is_seeking =
        &subscription
             ->is_seeking[source->partition_count > 1 ? result->record->origin.partition : 0];
    *is_seeking = *is_seeking && !(result_passes(result, jitter) && result->has_timestamp &&
                                   result->timestamp >= subscription->options.timestamp);
    if (!*is_seeking) {
        result_count(result, jitter, &subscription->counters);
        batch_encoder_add(&subscription->encoder, result, jitter);
        sink->is_full = batch_encoder_size(&subscription->encoder) >= SENT_BATCH_BYTES;
    }
    return true;
}

static bool is_ready(struct sink *sink)
{
    return subscription_of(sink)->demand > 0;
}

static bool flush(struct sink *sink, struct error *error)
{
    (void)error;
    struct subscription *subscription = subscription_of(sink);
    struct buf *out = &subscription->frames;
    struct buf receipt = {0};
    metrics_take(subscription->metrics, &subscription->counters);
    if (batch_encoder_size(&subscription->encoder) == 0 ||
        subscription->task.cancellation.is_stopped) {
        return true;
    }
    if (subscription->source->options.owner.kind == OWNER_GROUP) {
        receipt_write(&receipt, subscription->source, subscription->is_seeking);
    } else {
        etf_atom(&receipt, "nil");
    }
    size_t mark = begin_event(subscription);
    etf_tuple(out, 2);
    etf_atom(out, "batch");
    batch_encoder_write(&subscription->encoder, &subscription->options,
                        subscription->task.tasks->host->identity->name, buf_text(&receipt), out);
    etf_length_end(out, mark);
    out->failed |= receipt.failed;
    buf_free(&receipt);
    subscription->demand--;
    task_send(&subscription->task, out);
    return true;
}

static bool open_source(struct subscription *subscription, struct error *error)
{
    const struct subscription_options *options = &subscription->options;
    const struct pipeline *pipeline = options->pipeline;
    bool has_group = options->group.string[0] != '\0';
    struct source_options input =
        source_options_make(pipeline->input,
                            (struct position_owner){has_group ? OWNER_GROUP : OWNER_NONE,
                                                    pipeline->name, options->group.string},
                            &subscription->task.cancellation);
    input.mode = options->follows ? READ_FOLLOWING : READ_TO_END;
    input.partition = options->partition;
    input.from_end = options->start == FROM_END;
    input.limit = decoding_limit(decoding_of(pipeline));
    struct source *source = source_open(subscription->task.tasks->host->backend, input, error);
    subscription->source = source;
    if (source == NULL) {
        return false;
    }
    subscription->is_seeking = calloc(source->partition_count, sizeof *subscription->is_seeking);
    for (size_t i = 0; subscription->is_seeking != NULL && i < source->partition_count; i++) {
        struct partition *partition = &source->partitions[i];
        subscription->is_seeking[i] = options->start == FROM_TIMESTAMP && !partition->is_stored;
        /* A group that dies before its first acknowledgement must not start at a later end. */
        partition->is_dirty = input.from_end && has_group && !partition->is_stored;
    }
    return allocated(subscription->is_seeking, error) && source_commit(source, error);
}

static void write_failure(struct buf *out, struct error *error)
{
    error_as_sentence(error);
    etf_error(out, error);
}

static bool open_and_reply(struct subscription *subscription)
{
    struct buf *out = &subscription->frames;
    struct error error;
    bool is_open = open_source(subscription, &error);
    size_t mark = signal_begin_reply(out, subscription->caller);
    if (is_open) {
        etf_tuple(out, 2);
        etf_atom(out, "ok");
        buf_append(out, buf_text(&subscription->pid));
    } else {
        write_failure(out, &error);
    }
    etf_length_end(out, mark);
    task_send(&subscription->task, out);
    return is_open;
}

static void serve_demand(struct subscription *subscription, struct gauge *gauge)
{
    struct input input = input_of(subscription->options.pipeline, subscription->source, gauge);
    struct error error;
    enum engine_outcome outcome =
        engine_run((struct engine_options){&input, 1, &subscription->sink, NULL,
                                           &subscription->task.cancellation},
                   &error);
    if (subscription->is_cancelled) {
        return;
    }
    size_t mark = begin_event(subscription);
    if (subscription->task.cancellation.is_stopped) {
        error_fail(&error, "the node is stopping");
        write_failure(&subscription->frames, &error);
    } else if (outcome == ENGINE_ENDED) {
        etf_atom(&subscription->frames, "end");
    } else {
        write_failure(&subscription->frames, &error);
    }
    etf_length_end(&subscription->frames, mark);
}

/* A C node cannot monitor. The link comes first, so the subscriber cannot die unnoticed. */
static void work(struct task *task)
{
    struct subscription *subscription = (struct subscription *)task;
    const struct host *host = task->tasks->host;
    const struct config *config = config_retain(host->config);
    struct buf *out = &subscription->frames;
    struct gauge gauge = {.cancellation = &task->cancellation};
    subscription->metrics =
        registry_find(host->registry, selector_of(subscription->options.pipeline));
    metrics_attach(subscription->metrics, &gauge);
    write_own_pid(&subscription->pid, host->identity, subscription->process.number);
    process_begin(&subscription->process);
    out->failed = subscription->pid.failed;
    signal_write_link(out, buf_text(&subscription->pid), subscription->caller.pid);
    task_send(task, out);
    if (open_and_reply(subscription)) {
        serve_demand(subscription, &gauge);
    }
    signal_write_exit(out, buf_text(&subscription->pid), subscription->caller.pid);
    task_send(task, out);
    source_close(subscription->source);
    metrics_detach(subscription->metrics, &gauge);
    process_end(&subscription->process);
    batch_encoder_free(&subscription->encoder);
    free(subscription->is_seeking);
    buf_free(&subscription->pid);
    buf_free(out);
    config_release(config);
}

bool subscription_start(struct tasks *tasks, struct caller caller, struct text arguments,
                        struct error *error)
{
    static const struct sink_methods methods = {
        .render = render, .write = write_result, .flush = flush, .is_ready = is_ready};
    struct host *host = tasks->host;
    struct subscription *subscription =
        malloc(sizeof *subscription + caller.pid.size + caller.tag.size);
    if (subscription == NULL) {
        error_out_of_memory(error);
        return false;
    }
    *subscription =
        (struct subscription){.sink = {.methods = &methods},
                              .process = {.number = ++host->last_pid & ((1U << PID_BITS) - 1)}};
    (void)caller_copy(&subscription->caller, caller, subscription->storage);
    if (!subscription_options_read(host->config, arguments, &subscription->options, error) ||
        !task_start(tasks, &subscription->task, TASK_SUBSCRIPTION, work, error)) {
        free(subscription);
        return false;
    }
    return true;
}

static void add_demand(struct subscription *subscription, struct text message)
{
    int64_t count = 0;
    if (etf_read_tuple(&message, 2) && etf_read_atom(&message, "demand") &&
        etf_read_integer(&message, &count) && count > 0) {
        /* Only this thread adds, so the room cannot shrink. */
        int64_t room = INT64_MAX - subscription->demand;
        subscription->demand += count < room ? count : room;
        cancellation_wake(&subscription->task.cancellation);
    }
}

void subscription_signal(struct tasks *tasks, const struct signal *signal)
{
    struct task *task = tasks->newest;
    while (task != NULL &&
           (task->work != work || !signal_is_for(signal, tasks->host->identity,
                                                 ((struct subscription *)task)->process.number))) {
        task = task->older;
    }
    struct subscription *subscription = (struct subscription *)task;
    struct text message = signal->term;
    if (subscription == NULL) {
        return;
    }
    if (signal->kind == SIGNAL_BREAK || etf_read_atom(&message, "cancel")) {
        subscription->is_cancelled = true;
        cancellation_stop(&task->cancellation);
    } else {
        add_demand(subscription, signal->term);
    }
}
