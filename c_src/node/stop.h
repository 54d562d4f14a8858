/* The request to stop, as a descriptor that becomes readable and stays so, for every thread. */
#pragma once

#include "base/problem.h"

/* SIGTERM and SIGINT request the stop from now on. Returns the descriptor, or -1. */
int stop_install(struct problem *problem);

void stop_request(void);
