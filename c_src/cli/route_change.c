/* `loadnorm route add` and `remove`. Each record is first applied to a copy of the rules, so that a
 * mistake is told here, and never reaches the control topic. */
#include "base/bounds.h"
#include "base/clock.h"
#include "cli/route.h"
#include "topic/backend.h"
#include "topic/stream/stream.h"
#include "json/write.h"

enum {
    WRITE_TIMEOUT_MS = 30000
};

struct change {
    struct route_call *call;
    const char *file;
    struct record_buffer records;
};

static bool try_record(struct change *change, struct record record, struct error *error)
{
    struct rule_store *book = &change->call->book;
    record.origin.offset = -1; /* which no past decision has */
    if (!control_read(&book->control, &record, error)) {
        return false;
    }
    enum rule_outcome outcome = rules_apply(&book->rules, &book->control);
    if (outcome != RULE_APPLIED) {
        outcome_explain(outcome, error);
        return false;
    }
    record_buffer_add_as_line(&change->records, &record);
    return true;
}

static bool take_piece(void *context, const struct piece *piece, struct error *error)
{
    struct change *change = context;
    struct error rejection;
    if (!try_record(change, piece_record(piece), &rejection)) {
        error_at(error, change->file, (size_t)piece->start.line, "%s Nothing was written.",
                 rejection.message);
        return false;
    }
    return true;
}

static bool write_records(struct change *change, struct error *error)
{
    struct record_buffer *records = &change->records;
    struct cancellation cancellation = {.deadline_ms = clock_monotonic_ms() + WRITE_TIMEOUT_MS};
    struct writer *writer = writer_open(change->call->config, &cancellation, error);
    bool is_written =
        writer != NULL && writer_send(writer, records, error) && writer_sync(writer, error);
    writer_close(writer);
    for (size_t i = 0; is_written && i < records->count; i++) {
        if (records->items[i].refusal != NULL) {
            error_fail(error, "%s refused %zu of %zu records: %s", records->topic,
                       records->refused_count, records->count, records->items[i].refusal);
            return false;
        }
    }
    if (is_written) {
        log_line("wrote %zu record%s to %s", records->count, records->count == 1 ? "" : "s",
                 records->topic);
    }
    return is_written;
}

bool route_add(struct route_call *call, struct error *error)
{
    struct change change = {.call = call,
                            .file = call->word_count > 0 ? call->words[0] : "-",
                            .records = {.topic = call->pipeline->router->control}};
    bool is_added = split_file(change.file, MAX_CONTROL_BYTES, NULL, take_piece, &change, error) &&
                    write_records(&change, error);
    record_buffer_free(&change.records);
    return is_added;
}

/* An empty tag stands for a subscription. */
static void write_removal(struct buf *out, struct text tag, struct text id)
{
    out->size = 0;
    if (tag.size > 0) {
        buf_append_string(out, "{\"type\":\"remove_trigger_group\",\"receiverTag\":");
        write_json_string(out, tag);
        buf_append_string(out, ",\"uniqueId\":");
    } else {
        buf_append_string(out, "{\"type\":\"unsubscribe\",\"subscriptionId\":");
    }
    write_json_string(out, id);
    buf_append_byte(out, '}');
}

bool route_remove(struct route_call *call, struct error *error)
{
    struct change change = {.call = call, .records = {.topic = call->pipeline->router->control}};
    struct buf json = {0};
    struct error rejection;
    struct text tag = text_of(call->word_count == 2 ? call->words[0] : "");
    struct text id = text_of(call->words[call->word_count - 1]);
    const struct route *named = tag.size == 0 ? rules_find(&call->book.rules, id, &json) : NULL;
    write_removal(&json, named != NULL ? route_tag(named) : tag,
                  named != NULL ? route_id(named) : id);
    bool is_sound = try_record(&change, (struct record){.payload = buf_text(&json)}, &rejection);
    if (!is_sound) {
        error_fail(error, "%s", rejection.message);
    }
    bool is_removed = is_sound && write_records(&change, error);
    buf_free(&json);
    record_buffer_free(&change.records);
    return is_removed;
}
