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

static void add_message(struct batch_encoder *batch_encoder, const struct step *step,
                        const struct verdict *verdict)
{
    const struct pipeline *pipeline = step->pipeline;
    const struct origin *origin = &verdict->record.origin;
    struct buf *out = next_in(&batch_encoder->messages);
    if (!batch_encoder->options->as_rows) {
        etf_message(out, pipeline->normalizer, &step->decoder.tape, &verdict->message,
                    pipeline->output, origin);
        return;
    }
    etf_message_row(out, pipeline->normalizer, &step->decoder.tape, &verdict->message);
    char bytes[4 + 8];
    put_big_endian(bytes, (uint64_t)origin->partition, 4);
    put_big_endian(bytes + 4, (uint64_t)origin->offset, 8);
    buf_append(&batch_encoder->origins, (struct text){bytes, sizeof bytes});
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

void batch_encoder_add(struct batch_encoder *batch_encoder, const struct step *step,
                       const struct verdict *verdict)
{
    if (verdict_passes(verdict)) {
        add_message(batch_encoder, step, verdict);
    }
    if (verdict->status == RESULT_REJECTED) {
        write_rejection(next_in(&batch_encoder->errors), verdict);
    }
    if (verdict->jitter.action != DELAY_PASS) {
        write_jitter(next_in(&batch_encoder->jitter), verdict);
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

static void write_batch(struct batch_encoder *batch_encoder, struct reader *reader, struct buf *out)
{
    etf_map(out, 6);
    etf_atom(out, "__struct__");
    etf_atom(out, "Elixir.Loadnorm.Batch");
    move_list(out, "errors", &batch_encoder->errors);
    move_list(out, "jitter", &batch_encoder->jitter);
    move_list(out, "messages", &batch_encoder->messages);
    etf_atom(out, "node");
    etf_atom(out, batch_encoder->node);
    etf_atom(out, "receipt");
    if (reader->reading.owner.kind == OWNER_GROUP) {
        receipt_write(out, reader);
    } else {
        etf_atom(out, "nil");
    }
}

void batch_encoder_write(struct batch_encoder *batch_encoder, struct reader *reader,
                         struct buf *out)
{
    const struct pipeline *pipeline = batch_encoder->options->pipeline;
    if (!batch_encoder->options->as_rows) {
        write_batch(batch_encoder, reader, out);
        return;
    }
    size_t mark = etf_binary_begin(out);
    etf_version(out);
    etf_tuple(out, 6);
    write_batch(batch_encoder, reader, out);
    etf_atom_text(out, pipeline->normalizer->module);
    etf_names(out, pipeline->normalizer->schema);
    etf_binary(out, text_of(pipeline->output));
    etf_binary(out, text_of(pipeline->input));
    etf_binary(out, buf_text(&batch_encoder->origins));
    etf_length_end(out, mark);
    out->failed |= batch_encoder->origins.failed;
    batch_encoder->origins.size = 0;
}

void batch_encoder_free(struct batch_encoder *batch_encoder)
{
    buf_free(&batch_encoder->messages.terms);
    buf_free(&batch_encoder->errors.terms);
    buf_free(&batch_encoder->jitter.terms);
    buf_free(&batch_encoder->origins);
}
