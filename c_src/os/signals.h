/* The request to stop, for every thread: a flag, and a descriptor that becomes readable and stays
 * so. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

/* SIGTERM and SIGINT request the stop from now on. Returns the descriptor, or -1. */
int stop_install(struct error *error);

void stop_request(void);

const atomic_bool *stop_flag(void);
