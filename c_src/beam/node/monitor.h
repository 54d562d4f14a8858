/* The monitors that peers hold on our processes. Any peer may monitor any process, so a connection
 * that has monitors has a task to report on them, and a peer that does not read delays no other. */
#pragma once

#include "beam/node/task.h"

struct process {
    struct process *older;
    uint32_t number;
};

/* A process can be monitored between these two calls, and must stay in place. */
void process_begin(struct process *process);
void process_end(struct process *process);

/* Takes a SIGNAL_MONITOR or a SIGNAL_DEMONITOR. A monitor that fires at once does so into `out`. */
void monitor_signal(struct tasks *tasks, const struct signal *signal, struct buf *out);
