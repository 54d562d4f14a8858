#pragma once

#include "metrics/registry.h"

/* Appends the answer to `:status`. */
void status_write(struct buf *out, const struct registry *registry);
