#include "os/thread.h"

#include "base/bounds.h"
#include "base/clock.h"

#include <errno.h>

/* Systems differ widely in their defaults, and the emitters recurse to MAX_DEPTH. */
#define STACK_BYTES MIB

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure == 0) {
        failure = pthread_attr_setstacksize(&attributes, STACK_BYTES);
        failure = failure ? failure : pthread_create(thread, &attributes, run, argument);
        (void)pthread_attr_destroy(&attributes);
    }
    errno = failure;
    return failure == 0;
}

void thread_join_or_leave(pthread_t thread, int timeout_ms)
{
    struct timespec until = clock_deadline(timeout_ms);
    if (pthread_timedjoin_np(thread, NULL, &until) != 0) {
        (void)pthread_detach(thread); /* fails only for a thread that is not joinable */
    }
}
