#include "os/worker_pool.h"

#include "os/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* One thread reads and writes for all, and could not keep more busy. */
    MAX_THREADS = 16,
    JOBS_PER_THREAD = 4,
};

struct worker_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t has_finished;
    struct job *first; /* of those that nobody has taken */
    atomic_size_t queued;
    bool is_started;
    bool is_stopping;
    size_t thread_count;
    size_t worker_count;
    pthread_t workers[MAX_THREADS];
};

struct worker_pool *worker_pool_new(size_t thread_count)
{
    struct worker_pool *pool = thread_count > 1 ? malloc(sizeof *pool) : NULL;
    if (pool != NULL) {
        *pool = (struct worker_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                     .has_work = PTHREAD_COND_INITIALIZER,
                                     .has_finished = PTHREAD_COND_INITIALIZER,
                                     .thread_count =
                                         thread_count < MAX_THREADS ? thread_count : MAX_THREADS};
    }
    return pool;
}

size_t worker_pool_depth(struct worker_pool *pool)
{
    size_t depth = pool != NULL ? JOBS_PER_THREAD * pool->thread_count : 1;
    return pool != NULL && pool->queued >= depth ? 1 : depth;
}

/* Runs the oldest job of the owner, or with NULL of any. The lock is held before and after. */
static bool run_one(struct worker_pool *pool, const void *owner)
{
    struct job **link = &pool->first;
    while (*link != NULL && owner != NULL && (*link)->owner != owner) {
        link = &(*link)->next;
    }
    struct job *job = *link;
    if (job == NULL) {
        return false;
    }
    *link = job->next;
    pool->queued--;
    mutex_unlock(&pool->lock);
    job->run(job);
    mutex_lock(&pool->lock);
    job->is_done = true;
    condition_wake_all(&pool->has_finished);
    return true;
}

static void *work(void *argument)
{
    struct worker_pool *pool = argument;
    mutex_lock(&pool->lock);
    while (!pool->is_stopping) {
        if (!run_one(pool, NULL)) {
            condition_wait(&pool->has_work, &pool->lock);
        }
    }
    mutex_unlock(&pool->lock);
    return NULL;
}

void worker_pool_submit(struct worker_pool *pool, struct job *job, const void *owner)
{
    *job = (struct job){.run = job->run, .owner = owner};
    mutex_lock(&pool->lock);
    /* A worker that cannot start leaves its share to the others. */
    while (!pool->is_started && pool->worker_count + 1 < pool->thread_count &&
           thread_start(&pool->workers[pool->worker_count], work, pool)) {
        pool->worker_count++;
    }
    pool->is_started = true;
    struct job **link = &pool->first;
    while (*link != NULL) {
        link = &(*link)->next;
    }
    *link = job;
    pool->queued++;
    mutex_unlock(&pool->lock);
    condition_wake_one(&pool->has_work);
}

void worker_pool_await(struct worker_pool *pool, struct job *job)
{
    mutex_lock(&pool->lock);
    while (!job->is_done) {
        if (!run_one(pool, job->owner)) {
            condition_wait(&pool->has_finished, &pool->lock);
        }
    }
    mutex_unlock(&pool->lock);
}

void worker_pool_free(struct worker_pool *pool)
{
    if (pool == NULL) {
        return;
    }
    mutex_lock(&pool->lock);
    pool->is_stopping = true;
    mutex_unlock(&pool->lock);
    condition_wake_all(&pool->has_work);
    for (size_t i = 0; i < pool->worker_count; i++) {
        thread_join(pool->workers[i]);
    }
    free(pool);
}
