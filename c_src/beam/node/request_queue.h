/* A request queue is a topic client with a queue. A connection has one for each subject in use, so
 * requests about one topic or group keep their order, and hold up no others. */
#pragma once

#include "beam/node/task.h"
#include "beam/node/topic_client.h"

/* Unless this fails, the request queue answers the call itself. */
bool request_queue_submit(struct tasks *tasks, const struct request_type *type,
                          struct caller caller, struct text arguments, struct error *error);
