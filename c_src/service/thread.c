#include "service/thread.h"

#include "base/bounds.h"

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
