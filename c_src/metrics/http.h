/* Serves /metrics and /health from a thread of its own. */
#pragma once

#include "metrics/registry.h"

struct MHD_Daemon;

/* Whether this build can serve metrics. `address` is only for the problem. */
bool http_check(const char *address, struct problem *problem);

/* `address` is HOST:PORT. Returns NULL with a problem. */
struct MHD_Daemon *http_start(const char *address, struct meters *meters, struct problem *problem);

/* Takes NULL too. */
void http_stop(struct MHD_Daemon *server);
