#include "beam/node/batch_encoder.h"

#include "base/bounds.h"
#include "beam/node/receipt.h"
#include "term/result.h"
#include "term/write.h"

static struct buf *next_in(struct term_list *list)
{
    list->count++;
    return &list->terms;
}

static void add_message(struct bundle *bundle, const struct step *step,
                        const struct verdict *verdict)
{
    const struct pipeline *pipeline = step->pipeline;
    const struct origin *origin = &verdict->record.origin;
    struct buf *out = next_in(&bundle->messages);
    if (!bundle->options->as_rows) {
        etf_message(out, pipeline->normalizer, &step->examiner.tape, &verdict->message,
                    pipeline->output, origin);
        return;
    }
    etf_message_row(out, pipeline->normalizer, &step->examiner.tape, &verdict->message);
    char bytes[4 + 8];
    put_big_endian(bytes, (uint64_t)origin->partition, 4);
    put_big_endian(bytes + 4, (uint64_t)origin->offset, 8);
    buf_append(&bundle->origins, (struct text){bytes, sizeof bytes});
}

/* Two pairs of a map. */
static void write_record(struct buf *out, const struct record *record)
{
    etf_atom(out, "origin");
    etf_origin(out, &record->origin);
    etf_atom(out, "payload");
    etf_binary_or_nil(out, record->payload);
}

static void write_rejection(struct buf *out, const struct verdict *verdict)
{
    etf_map(out, 3);
    etf_atom(out, "error");
    etf_exception(out, &verdict->error);
    write_record(out, &verdict->record);
}

static void write_jitter(struct buf *out, const struct verdict *verdict)
{
    etf_map(out, 5);
    etf_atom(out, "action");
    etf_atom(out, delay_policy_words[verdict->jitter.action]);
    etf_atom(out, "delay");
    etf_integer(out, verdict->jitter.delay);
    write_record(out, &verdict->record);
    etf_atom(out, "timestamp");
    etf_integer(out, verdict->jitter.timestamp);
}

void bundle_add(struct bundle *bundle, const struct step *step, const struct verdict *verdict)
{
    if (verdict_passes(verdict)) {
        add_message(bundle, step, verdict);
    }
    if (verdict->finding == FOUND_FAULT) {
        write_rejection(next_in(&bundle->errors), verdict);
    }
    if (verdict->jitter.action != DELAY_PASS) {
        write_jitter(next_in(&bundle->jitter), verdict);
    }
}

static void move_list(struct buf *out, const char *key, struct term_list *list)
{
    etf_atom(out, key);
    etf_list(out, list->count);
    buf_append(out, buf_text(&list->terms));
    etf_list_end(out);
    out->failed |= list->terms.failed;
    list->terms.size = 0;
    buf_trim(&list->terms, KEPT_BUFFER_BYTES);
    list->count = 0;
}

static void write_batch(struct bundle *bundle, struct reader *reader, struct buf *out)
{
    etf_map(out, 6);
    etf_atom(out, "__struct__");
    etf_atom(out, "Elixir.Loadnorm.Batch");
    move_list(out, "errors", &bundle->errors);
    move_list(out, "jitter", &bundle->jitter);
    move_list(out, "messages", &bundle->messages);
    etf_atom(out, "node");
    etf_atom(out, bundle->node);
    etf_atom(out, "receipt");
    if (reader->reading.keeper.kind == KEEPER_GROUP) {
        receipt_write(out, reader);
    } else {
        etf_atom(out, "nil");
    }
}

void bundle_write(struct bundle *bundle, struct reader *reader, struct buf *out)
{
    const struct pipeline *pipeline = bundle->options->pipeline;
    if (!bundle->options->as_rows) {
        write_batch(bundle, reader, out);
        return;
    }
    size_t mark = etf_binary_begin(out);
    etf_version(out);
    etf_tuple(out, 6);
    write_batch(bundle, reader, out);
    etf_atom_text(out, pipeline->normalizer->module);
    etf_names(out, pipeline->normalizer->schema);
    etf_binary(out, text_of(pipeline->output));
    etf_binary(out, text_of(pipeline->input));
    etf_binary(out, buf_text(&bundle->origins));
    etf_length_end(out, mark);
    out->failed |= bundle->origins.failed;
    bundle->origins.size = 0;
}

void bundle_free(struct bundle *bundle)
{
    buf_free(&bundle->messages.terms);
    buf_free(&bundle->errors.terms);
    buf_free(&bundle->jitter.terms);
    buf_free(&bundle->origins);
}
