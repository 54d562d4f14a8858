/* Threads that run jobs for any number of owners. An owner works too while it waits for a job, so a
 * pool for N cores has N - 1 workers. They start with the first job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The start of the owner's own struct. All but `run` belongs to the pool. */
struct job {
    void (*run)(struct job *job);
    struct job *next;
    const void *owner;
    bool is_done;
};

struct worker_pool;

/* NULL for one thread, and when memory runs out. The owners then do all the work. */
struct worker_pool *worker_pool_new(size_t thread_count);

/* How many jobs it is worth having in flight. It is 1 for NULL, and while others keep it busy. */
size_t worker_pool_depth(struct worker_pool *pool);

void worker_pool_submit(struct worker_pool *pool, struct job *job, const void *owner);

/* Returns once the job has run, and meanwhile runs those of its owner that no worker has taken. */
void worker_pool_await(struct worker_pool *pool, struct job *job);

/* No job may be in flight. Takes NULL too. */
void worker_pool_free(struct worker_pool *pool);
