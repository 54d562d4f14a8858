#include "beam/node/status.h"

#include "term/result.h"
#include "term/write.h"

#include <stdlib.h>

static void write_rejections(struct buf *out, const struct counters *counters)
{
    size_t count = 0;
    for (size_t code = 0; code < ERROR_CODE_COUNT; code++) {
        count += counters->rejected_by_code[code] > 0;
    }
    etf_map(out, count);
    for (size_t code = 0; code < ERROR_CODE_COUNT; code++) {
        if (counters->rejected_by_code[code] > 0) {
            etf_atom(out, error_code_name((enum error_code)code));
            etf_integer(out, (int64_t)counters->rejected_by_code[code]);
        }
    }
}

static void write_dropped_fields(struct buf *out, const struct counters *counters)
{
    etf_map(out, counters->dropped_names);
    for (size_t i = 0; i < counters->dropped_names; i++) {
        etf_binary(out, dropped_field_name(&counters->dropped[i]));
        etf_integer(out, (int64_t)counters->dropped[i].count);
    }
}

static void write_pipeline(struct buf *out, const struct snapshot *snapshot)
{
    etf_map(out, FIGURE_COUNT + 5);
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        etf_atom(out, figure_names[figure].name);
        etf_integer(out, (int64_t)snapshot->figures[figure]);
    }
    etf_atom(out, "watermark");
    etf_integer_or_nil(out, snapshot->has_watermark, snapshot->watermark);
    etf_atom(out, "health");
    etf_atom(out, health_words[snapshot->health]);
    etf_atom(out, "rejected");
    write_rejections(out, &snapshot->counters);
    etf_atom(out, "dropped_fields");
    write_dropped_fields(out, &snapshot->counters);
    etf_atom(out, "other_dropped_fields");
    etf_integer(out, (int64_t)snapshot->counters.dropped_others);
}

void status_write(struct buf *out, const struct registry *registry)
{
    struct snapshots all = registry_read(registry);
    if (all.items == NULL) {
        struct error error;
        error_out_of_memory(&error);
        etf_error(out, &error);
        return;
    }
    etf_tuple(out, 2);
    etf_atom(out, "ok");
    etf_map(out, 2);
    etf_atom(out, "healthy");
    etf_atom(out, all.is_healthy ? "true" : "false");
    etf_atom(out, "pipelines");
    etf_map(out, all.count);
    for (size_t i = 0; i < all.count; i++) {
        etf_binary(out, text_of(all.items[i].name));
        write_pipeline(out, &all.items[i]);
    }
    free(all.items);
}
