/* A desk is a clerk with a queue. A connection has one for each subject in use, so requests about
 * one topic or group keep their order, and hold up no others. */
#pragma once

#include "beam/node/task.h"
#include "beam/node/topic_client.h"

/* Unless this fails, the desk answers the call itself. */
bool desk_submit(struct tasks *tasks, const struct errand *errand, struct caller caller,
                 struct text arguments, struct error *error);
