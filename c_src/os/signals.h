/* Hands SIGTERM and SIGINT to a function, on a thread where it may do anything. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>

struct signal_watch {
    void (*on_stop)(void *context);
    void *context;
    pthread_t thread;
    atomic_bool is_ending;
};

/* Call before starting any other thread, or that could get the signal and end the process. */
bool signals_watch(struct signal_watch *watch, void (*on_stop)(void *), void *context,
                   struct error *error);

/* Later signals are ignored. */
void signals_unwatch(struct signal_watch *watch);
