#include "os/signals.h"

#include "os/thread.h"

#include <errno.h>
#include <signal.h>

/* The calls on sets, and sigwait, fail only for a signal that does not exist. */
static sigset_t stop_signals(void)
{
    sigset_t set;
    (void)sigemptyset(&set);
    (void)sigaddset(&set, SIGTERM);
    (void)sigaddset(&set, SIGINT);
    return set;
}

static void *await_signals(void *argument)
{
    struct signal_watch *watch = argument;
    sigset_t set = stop_signals();
    while (sigwait(&set, &(int){0}) == 0 && !watch->is_ending) {
        watch->on_stop(watch->context);
    }
    return NULL;
}

bool signals_watch(struct signal_watch *watch, void (*on_stop)(void *), void *context,
                   struct error *error)
{
    sigset_t set = stop_signals();
    *watch = (struct signal_watch){.on_stop = on_stop, .context = context};
    errno = pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (errno != 0 || !thread_start(&watch->thread, await_signals, watch)) {
        error_from_errno(error, "handle", "signals");
        return false;
    }
    return true;
}

void signals_unwatch(struct signal_watch *watch)
{
    watch->is_ending = true;
    (void)pthread_kill(watch->thread, SIGINT); /* fails only if it has ended already */
    thread_join(watch->thread);
}
