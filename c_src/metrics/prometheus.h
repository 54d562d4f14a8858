/* The texts of /metrics and /health. */
#pragma once

#include "metrics/registry.h"

/* In Prometheus's text format. */
void write_metrics_page(struct buf *out, const struct snapshots *all);

void write_health_page(struct buf *out, const struct snapshots *all);
