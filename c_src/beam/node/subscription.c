#include "beam/node/subscription.h"

#include "beam/node/feed.h"
#include "beam/node/monitor.h"
#include "os/thread.h"
#include "term/result.h"
#include "term/write.h"

#include <stdlib.h>

enum {
    REPORT_INTERVAL_MS = 250
};

struct subscription {
    struct task task;
    struct process process;
    int64_t demand; /* under the task's lock */
    atomic_bool is_cancelled;
    struct feed feed;
    struct buf pid;
    struct buf frames;
    struct caller caller;
    char storage[];
};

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

static void write_error(struct buf *out, const struct error *error)
{
    struct error sentence = *error;
    error_as_sentence(&sentence);
    etf_error(out, &sentence);
}

static void send_batch_encoder(struct subscription *subscription)
{
    struct buf *out = &subscription->frames;
    size_t mark = begin_event(subscription);
    etf_tuple(out, 2);
    etf_atom(out, "batch");
    batch_encoder_write(&subscription->feed.batch_encoder, subscription->feed.reader, out);
    etf_length_end(out, mark);
    task_send(&subscription->task, out);
}

/* False at a stop. */
static bool take_demand(struct subscription *subscription)
{
    struct task *task = &subscription->task;
    mutex_lock(&task->lock);
    while (subscription->demand == 0 && !task->stop) {
        task_wait(task, REPORT_INTERVAL_MS);
        mutex_unlock(&task->lock);
        feed_report(&subscription->feed);
        mutex_lock(&task->lock);
    }
    subscription->demand -= subscription->demand > 0;
    mutex_unlock(&task->lock);
    return !task->stop;
}

static void serve_demand(struct subscription *subscription)
{
    struct feed *feed = &subscription->feed;
    struct error error;
    enum read_result result = READ_RECORD;
    while (result == READ_RECORD && take_demand(subscription)) {
        result = feed_gather(feed, &error);
        feed_report(feed);
        if (result != READ_IDLE && batch_encoder_size(&feed->batch_encoder) > 0) {
            send_batch_encoder(subscription);
        }
    }
    if (subscription->is_cancelled) {
        return;
    }
    if (result != READ_END && result != READ_FAILED) {
        error_fail(&error, "the node is stopping");
    }
    size_t mark = begin_event(subscription);
    if (result == READ_END) {
        etf_atom(&subscription->frames, "end");
    } else {
        write_error(&subscription->frames, &error);
    }
    etf_length_end(&subscription->frames, mark);
}

static bool open_and_reply(struct subscription *subscription)
{
    struct buf *out = &subscription->frames;
    struct error error;
    bool is_open = feed_open(&subscription->feed, subscription->task.tasks->host->registry, &error);
    size_t mark = signal_begin_reply(out, subscription->caller);
    if (is_open) {
        etf_tuple(out, 2);
        etf_atom(out, "ok");
        buf_append(out, buf_text(&subscription->pid));
    } else {
        write_error(out, &error);
    }
    etf_length_end(out, mark);
    task_send(&subscription->task, out);
    return is_open;
}

/* A C node cannot monitor. The link comes first, so the subscriber cannot die unnoticed. */
static void work(struct task *task)
{
    struct subscription *subscription = (struct subscription *)task;
    struct buf *out = &subscription->frames;
    write_own_pid(&subscription->pid, task->tasks->host->identity, subscription->process.number);
    process_begin(&subscription->process);
    out->failed = subscription->pid.failed;
    signal_write_link(out, buf_text(&subscription->pid), subscription->caller.pid);
    task_send(task, out);
    if (open_and_reply(subscription)) {
        serve_demand(subscription);
    }
    signal_write_exit(out, buf_text(&subscription->pid), subscription->caller.pid);
    task_send(task, out);
    feed_close(&subscription->feed);
    process_end(&subscription->process);
    buf_free(&subscription->pid);
    buf_free(out);
}

bool subscription_start(struct tasks *tasks, struct caller caller, struct text arguments,
                        struct error *error)
{
    struct host *host = tasks->host;
    struct subscription *subscription =
        malloc(sizeof *subscription + caller.pid.size + caller.tag.size);
    if (subscription == NULL) {
        error_out_of_memory(error);
        return false;
    }
    *subscription =
        (struct subscription){.process = {.number = ++host->last_pid & ((1U << PID_BITS) - 1)},
                              .feed = {.cancellation = {.stop = &subscription->task.stop},
                                       .batch_encoder = {.node = host->identity->name}}};
    (void)caller_copy(&subscription->caller, caller, subscription->storage);
    if (!feed_options_read(host->config, arguments, &subscription->feed.options, error) ||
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
        mutex_lock(&subscription->task.lock);
        if (__builtin_add_overflow(subscription->demand, count, &subscription->demand)) {
            subscription->demand = INT64_MAX;
        }
        task_notify(&subscription->task);
        mutex_unlock(&subscription->task.lock);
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
        task_stop(task);
    } else {
        add_demand(subscription, signal->term);
    }
}
