#pragma once

/* One line on standard error, whole even when threads log at once. */
void node_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
