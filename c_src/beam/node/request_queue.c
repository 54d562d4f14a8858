#include "beam/node/request_queue.h"

#include "base/clock.h"
#include "os/thread.h"
#include "term/result.h"
#include "term/write.h"

#include <stdlib.h>

#define MAX_QUEUED_BYTES (2 * MAX_REQUEST_BYTES)

enum {
    /* Below the Elixir library's default timeout, so that callers get the reason. */
    JOB_TIMEOUT_MS = 20000,
    IDLE_TIMEOUT_MS = 60000,
};

struct job {
    struct job *next;
    size_t size;
    int64_t deadline_ms;
    const struct request_type *type;
    struct caller caller;
    struct text arguments;
    char storage[];
};

struct request_queue {
    struct task task;
    struct topic_client client;
    /* Under the task's lock. */
    struct job *first;
    struct job *last;
    bool is_closed;
};

/* Staying saves the next request a connection. No more request queues do than there may be
 * subscriptions, which leaves as many for those to acknowledge all at once. */
static bool may_stay_idle(const struct host *host)
{
    return host->task_counts[TASK_REQUEST_QUEUE] <= host->task_limits[TASK_SUBSCRIPTION];
}

/* NULL when the request queue closes, for a stop or for want of work. */
static struct job *take_job(struct request_queue *queue)
{
    int64_t idle_until =
        clock_monotonic_ms() + (may_stay_idle(queue->task.tasks->host) ? IDLE_TIMEOUT_MS : 0);
    mutex_lock(&queue->task.lock);
    while (queue->first == NULL && !queue->task.stop && clock_monotonic_ms() < idle_until) {
        task_wait(&queue->task, IDLE_TIMEOUT_MS);
    }
    struct job *job = queue->first;
    queue->first = job != NULL ? job->next : NULL;
    queue->is_closed = job == NULL;
    mutex_unlock(&queue->task.lock);
    return job;
}

static bool perform(struct request_queue *queue, const struct job *job, struct error *error)
{
    struct cancellation *cancellation = &queue->client.cancellation;
    /* After a stop, all that is queued shares one time for draining. */
    if (!queue->task.stop || cancellation->deadline_ms == 0) {
        cancellation->deadline_ms = job->deadline_ms;
    }
    if (!cancellation_allows_draining(cancellation)) {
        error_set(error, ERROR_UNAVAILABLE, NO_OFFSET,
                  "Expected to start on the request, but earlier ones took all its time.");
        return false;
    }
    return job->type->perform(&queue->client, job->arguments, error);
}

static void free_job(struct host *host, struct job *job)
{
    host->queued_bytes -= job->size;
    free(job);
}

static void work(struct task *task)
{
    struct request_queue *queue = (struct request_queue *)task;
    struct buf reply = {0};
    for (struct job *job = NULL; (job = take_job(queue)) != NULL;) {
        struct error error;
        size_t mark = signal_begin_reply(&reply, job->caller);
        if (perform(queue, job, &error)) {
            etf_atom(&reply, "ok");
        } else {
            etf_error(&reply, &error);
        }
        etf_length_end(&reply, mark);
        free_job(task->tasks->host, job);
        task_send(task, &reply);
        queue->client.cancellation.deadline_ms =
            task->stop ? queue->client.cancellation.deadline_ms : 0;
    }
    topic_client_rest(&queue->client);
    buf_free(&reply);
}

/* False for a request queue that has closed. */
static bool enqueue(struct request_queue *queue, struct job *job)
{
    mutex_lock(&queue->task.lock);
    bool is_open = !queue->is_closed;
    if (is_open) {
        *(queue->first == NULL ? &queue->first : &queue->last->next) = job;
        queue->last = job;
        task_notify(&queue->task);
    }
    mutex_unlock(&queue->task.lock);
    return is_open;
}

static bool submit(struct tasks *tasks, const struct subject *subject, struct job *job,
                   struct error *error)
{
    for (struct task *task = tasks->newest; task != NULL; task = task->older) {
        struct request_queue *queue = (struct request_queue *)task;
        if (task->work == work && subject_equal(&queue->client.subject, subject) &&
            enqueue(queue, job)) {
            return true;
        }
    }
    struct request_queue *queue = malloc(sizeof *queue);
    if (queue == NULL) {
        error_out_of_memory(error);
        return false;
    }
    *queue = (struct request_queue){.client = {.config = tasks->host->config,
                                               .subject = *subject,
                                               .cancellation = {.stop = &queue->task.stop}},
                                    .first = job,
                                    .last = job};
    if (!task_start(tasks, &queue->task, TASK_REQUEST_QUEUE, work, error)) {
        free(queue);
        return false;
    }
    return true;
}

static struct job *make_job(struct host *host, struct caller caller, struct text arguments,
                            struct error *error)
{
    size_t size = sizeof(struct job) + caller.pid.size + caller.tag.size + arguments.size;
    bool has_room = atomic_fetch_add(&host->queued_bytes, size) + size <= MAX_QUEUED_BYTES;
    struct job *job = has_room ? malloc(size) : NULL;
    if (job == NULL) {
        host->queued_bytes -= size;
        error_set(error, ERROR_UNAVAILABLE, NO_OFFSET,
                  "Expected room for the request, found too many others waiting.");
        return NULL;
    }
    *job = (struct job){.size = size, .deadline_ms = clock_monotonic_ms() + JOB_TIMEOUT_MS};
    char *room = caller_copy(&job->caller, caller, job->storage);
    job->arguments = (struct text){memcpy(room, arguments.data, arguments.size), arguments.size};
    return job;
}

bool request_queue_submit(struct tasks *tasks, const struct request_type *type,
                          struct caller caller, struct text arguments, struct error *error)
{
    struct subject subject;
    struct job *job = type->find_subject(tasks->host->config, arguments, &subject, error)
                          ? make_job(tasks->host, caller, arguments, error)
                          : NULL;
    if (job == NULL) {
        return false;
    }
    job->type = type;
    if (!submit(tasks, &subject, job, error)) {
        free_job(tasks->host, job);
        return false;
    }
    return true;
}
