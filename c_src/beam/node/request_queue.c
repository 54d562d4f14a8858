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
    const struct errand *errand;
    struct caller caller;
    struct text arguments;
    char storage[];
};

struct desk {
    struct task task;
    struct clerk clerk;
    /* Under the task's lock. */
    struct job *first;
    struct job *last;
    bool is_closed;
};

/* Staying saves the next request a connection. No more desks do than there may be subscriptions,
 * which leaves as many for those to acknowledge all at once. */
static bool may_stay_idle(const struct host *host)
{
    return host->task_counts[TASK_DESK] <= host->task_limits[TASK_SUBSCRIPTION];
}

/* NULL when the desk closes, for a stop or for want of work. */
static struct job *take_job(struct desk *desk)
{
    int64_t idle_until =
        clock_monotonic_ms() + (may_stay_idle(desk->task.tasks->host) ? IDLE_TIMEOUT_MS : 0);
    mutex_lock(&desk->task.lock);
    while (desk->first == NULL && !desk->task.stop && clock_monotonic_ms() < idle_until) {
        task_wait(&desk->task, IDLE_TIMEOUT_MS);
    }
    struct job *job = desk->first;
    desk->first = job != NULL ? job->next : NULL;
    desk->is_closed = job == NULL;
    mutex_unlock(&desk->task.lock);
    return job;
}

static bool perform(struct desk *desk, const struct job *job, struct error *error)
{
    struct patience *patience = &desk->clerk.patience;
    /* After a stop, all that is queued shares one time for draining. */
    if (!desk->task.stop || patience->deadline_ms == 0) {
        patience->deadline_ms = job->deadline_ms;
    }
    if (!patience_lasts_to_drain(patience)) {
        error_set(error, ERROR_UNAVAILABLE, NO_OFFSET,
                  "Expected to start on the request, but earlier ones took all its time.");
        return false;
    }
    return job->errand->perform(&desk->clerk, job->arguments, error);
}

static void free_job(struct host *host, struct job *job)
{
    host->queued_bytes -= job->size;
    free(job);
}

static void work(struct task *task)
{
    struct desk *desk = (struct desk *)task;
    struct buf reply = {0};
    for (struct job *job = NULL; (job = take_job(desk)) != NULL;) {
        struct error error;
        size_t mark = signal_begin_reply(&reply, job->caller);
        if (perform(desk, job, &error)) {
            etf_atom(&reply, "ok");
        } else {
            etf_error(&reply, &error);
        }
        etf_length_end(&reply, mark);
        free_job(task->tasks->host, job);
        task_send(task, &reply);
        desk->clerk.patience.deadline_ms = task->stop ? desk->clerk.patience.deadline_ms : 0;
    }
    clerk_rest(&desk->clerk);
    buf_free(&reply);
}

/* False for a desk that has closed. */
static bool enqueue(struct desk *desk, struct job *job)
{
    mutex_lock(&desk->task.lock);
    bool is_open = !desk->is_closed;
    if (is_open) {
        *(desk->first == NULL ? &desk->first : &desk->last->next) = job;
        desk->last = job;
        task_notify(&desk->task);
    }
    mutex_unlock(&desk->task.lock);
    return is_open;
}

static bool hand_over(struct tasks *tasks, const struct subject *subject, struct job *job,
                      struct error *error)
{
    for (struct task *task = tasks->newest; task != NULL; task = task->older) {
        struct desk *desk = (struct desk *)task;
        if (task->work == work && subject_equal(&desk->clerk.subject, subject) &&
            enqueue(desk, job)) {
            return true;
        }
    }
    struct desk *desk = malloc(sizeof *desk);
    if (desk == NULL) {
        error_out_of_memory(error);
        return false;
    }
    *desk = (struct desk){.clerk = {.config = tasks->host->config,
                                    .subject = *subject,
                                    .patience = {.stop = &desk->task.stop}},
                          .first = job,
                          .last = job};
    if (!task_start(tasks, &desk->task, TASK_DESK, work, error)) {
        free(desk);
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

bool desk_submit(struct tasks *tasks, const struct errand *errand, struct caller caller,
                 struct text arguments, struct error *error)
{
    struct subject subject;
    struct job *job = errand->find_subject(tasks->host->config, arguments, &subject, error)
                          ? make_job(tasks->host, caller, arguments, error)
                          : NULL;
    if (job == NULL) {
        return false;
    }
    job->errand = errand;
    if (!hand_over(tasks, &subject, job, error)) {
        free_job(tasks->host, job);
        return false;
    }
    return true;
}
