#include "cli/chunk.h"

#include "base/bounds.h"
#include "schema/wrapping.h"
#include "term/result.h"
#include "term/write.h"
#include "topic/lines.h"

static void note_dropped(struct chunk *chunk, const struct tape *tape,
                         const struct message *message)
{
    for (const struct token *key = NULL; (key = message_next_dropped(message, key)) != NULL;) {
        struct text name = token_text(tape, key);
        name.size = name.size <= COUNTERS_NAME_BYTES ? name.size : COUNTERS_NAME_BYTES + 1;
        buf_append_byte(&chunk->dropped_names, (char)name.size);
        buf_append(&chunk->dropped_names, name);
    }
}

static void write_result(struct chunk *chunk, const struct decoder *decoder,
                         const struct message *message, const struct origin *origin)
{
    struct buf *out = &chunk->results;
    chunk->counters.normalized++;
    note_dropped(chunk, &decoder->tape, message);
    if (chunk->treatment.format == FORMAT_JSON) {
        write_result_line(out, &decoder->tape, message, NULL, origin);
        return;
    }
    size_t mark = etf_length_begin(out);
    etf_version(out);
    etf_message(out, decoder->normalizer, &decoder->tape, message, NULL, origin);
    etf_length_end(out, mark);
}

static void write_rejection(struct chunk *chunk, struct location location,
                            const struct error *error)
{
    struct buf *out = &chunk->rejections;
    buf_append_string(out, chunk->treatment.file);
    buf_append_byte(out, ':');
    buf_append_decimal(out, (int64_t)location.line);
    buf_append_byte(out, ':');
    buf_append_decimal(out, (int64_t)location.column);
    buf_append_string(out, ": ");
    buf_append_string(out, error->message);
    buf_append_byte(out, '\n');
    out->failed |= error->code == ERROR_UNAVAILABLE;
}

static void reject(struct chunk *chunk, const struct decoder *decoder, const struct piece *piece,
                   struct record record, const struct error *error)
{
    /* An offset into an envelope's payload is not one into the file. */
    struct location location = piece->start;
    if (error->offset != NO_OFFSET && record.payload.data == piece->bytes.data) {
        location = location_after(location, (struct text){piece->bytes.data, error->offset});
    }
    counters_error(&chunk->counters, error);
    write_rejection(chunk, location, error);
    if (chunk->treatment.topic.data == NULL) {
        return;
    }
    if (record.origin.topic.data == NULL) {
        record.origin = (struct origin){.topic = chunk->treatment.topic,
                                        .offset = (int64_t)piece->start.offset};
    }
    record = record_within(record, decoder->normalizer->max_message_bytes);
    write_dead_letter(&chunk->dead_letters, &record, error, (struct attempt){0});
}

static bool looks_like_envelope(const struct decoder *decoder, const struct error *error)
{
    if (decoder->reads_envelopes || error->code != ERROR_MISSING_FIELD) {
        return false;
    }
    const struct tape *tape = &decoder->tape;
    const struct token *payload = tape_find_received(tape, tape->tokens, text_of("payload"));
    return payload != NULL && (payload->kind == TOKEN_STRING || payload->kind == TOKEN_NULL) &&
           !wrapping_is_connect(tape);
}

/* Whether the piece breaks JSON's grammar at these bytes. */
static bool breaks_at(const struct piece *piece, const struct error *error, const char *bytes)
{
    return error->breaks_syntax && piece->bytes.data != NULL &&
           text_starts_with(text_after(piece->bytes, error->offset), bytes);
}

static bool may_be_joined(const struct piece *line, const struct error *error)
{
    return breaks_at(line, error, "{") || breaks_at(line, error, UTF8_BOM "{");
}

/* Python writes NaN and Infinity for floats, and they leave no doubt where the message ends. */
static bool hides_end(const struct piece *piece, const struct error *error)
{
    return error->breaks_syntax && !breaks_at(piece, error, "NaN") &&
           !breaks_at(piece, error, "Infinity");
}

/* False, with nothing done, if `may_split` and the piece may hold several messages. */
static inline __attribute__((always_inline)) bool
process(struct chunk *chunk, struct decoder *decoder, const struct piece *piece, bool may_split)
{
    struct record record = piece_record(piece);
    struct message message;
    struct error error;
    enum result_status status = decode(decoder, &record, &message, &error);
    bool is_of_piece = record.payload.data == piece->bytes.data; /* and not of its payload */
    if (status == RESULT_MESSAGE) {
        write_result(chunk, decoder, &message,
                     record.origin.topic.data != NULL ? &record.origin : NULL);
    } else if (status == RESULT_TOMBSTONE) {
        chunk->counters.tombstones++;
    } else if (may_split && is_of_piece && may_be_joined(piece, &error)) {
        return false;
    } else {
        chunk->suspects_envelopes |= looks_like_envelope(decoder, &error);
        reject(chunk, decoder, piece, record, &error);
        chunk->is_broken = chunk->treatment.layout != LAYOUT_LINES &&
                           ((is_of_piece && hides_end(piece, &error)) || piece->unclosed);
        chunk->broken_at = piece->start;
    }
    return true;
}

static void process_joined(struct chunk *chunk, struct decoder *decoder, const struct piece *line)
{
    struct text unread;
    struct splitter splitter = splitter_of_line(line, &unread);
    struct piece piece;
    struct error error;
    enum split_result result = SPLIT_END;
    while ((result = splitter_next(&splitter, &piece, &error)) == SPLIT_PIECE) {
        process(chunk, decoder, &piece, false);
    }
    chunk->results.failed |= result == SPLIT_FAILED; /* only for lack of memory */
    splitter_free(&splitter);
}

void chunk_process(struct chunk *chunk, struct decoder *decoder, const struct piece *piece)
{
    if (!process(chunk, decoder, piece, chunk->treatment.layout == LAYOUT_LINES)) {
        process_joined(chunk, decoder, piece);
    }
}

void chunk_postpone(struct chunk *chunk, const struct piece *piece)
{
    chunk->is_postponed = true;
    buf_append(&chunk->pieces, (struct text){(const char *)piece, sizeof *piece});
    buf_append(&chunk->bytes, piece->bytes);
}

void chunk_work(struct chunk *chunk, struct decoder *decoder)
{
    struct text bytes = buf_text(&chunk->bytes);
    bool is_whole = !chunk->pieces.failed && !chunk->bytes.failed;
    for (size_t at = 0; is_whole && at < chunk->pieces.size && !chunk->is_broken;
         at += sizeof(struct piece)) {
        struct piece piece;
        memcpy(&piece, chunk->pieces.data + at, sizeof piece);
        piece.bytes.data = piece.bytes.data != NULL ? bytes.data : NULL;
        bytes = text_after(bytes, piece.bytes.size);
        chunk_process(chunk, decoder, &piece);
    }
}

#define BUFFERS_OF(chunk)                                                                          \
    {                                                                                              \
        &(chunk)->pieces, &(chunk)->bytes, &(chunk)->results, &(chunk)->dead_letters,              \
            &(chunk)->rejections, &(chunk)->dropped_names                                          \
    }

bool chunk_count(struct chunk *chunk, struct counters *counters)
{
    struct buf *buffers[] = BUFFERS_OF(chunk);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        if (buffers[i]->failed) {
            return false;
        }
    }
    counters_move(counters, &chunk->counters);
    for (struct text rest = buf_text(&chunk->dropped_names); rest.size > 0;) {
        struct text name = {rest.data + 1, (unsigned char)rest.data[0]};
        counters_dropped(counters, name);
        rest = text_after(rest, 1 + name.size);
    }
    return true;
}

void chunk_clear(struct chunk *chunk, size_t kept_bytes)
{
    struct buf *buffers[] = BUFFERS_OF(chunk);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i]->size = 0;
        if (buffers[i]->capacity > kept_bytes) {
            buf_free(buffers[i]);
        }
    }
    chunk->counters = (struct counters){0};
    chunk->bytes_read = chunk->piece_count = chunk->piece_bytes = 0;
    chunk->is_broken = chunk->is_postponed = false;
}
