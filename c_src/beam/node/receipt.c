#include "beam/node/receipt.h"

#include "term/write.h"

enum number {
    PARTITION,
    OFFSET,
    DIGEST,
    HAS_LAST,
    LAST,
    NUMBER_COUNT
};

#define NUMBER_BYTES sizeof(int64_t)
#define POSITION_BYTES (NUMBER_COUNT * NUMBER_BYTES)

static void write_position(struct buf *out, const struct cursor *cursor)
{
    const int64_t numbers[NUMBER_COUNT] = {[PARTITION] = cursor->partition,
                                           [OFFSET] = cursor->next.offset,
                                           [DIGEST] = cursor->next.digest,
                                           [HAS_LAST] = cursor->watermark.has_last,
                                           [LAST] = cursor->watermark.last};
    char bytes[POSITION_BYTES];
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        put_big_endian(bytes + i * NUMBER_BYTES, (uint64_t)numbers[i], NUMBER_BYTES);
    }
    buf_append(out, (struct text){bytes, sizeof bytes});
}

void receipt_write(struct buf *out, struct reader *reader)
{
    reader_seal(reader);
    etf_tuple(out, 3);
    etf_binary(out, text_of(reader->reading.owner.pipeline));
    etf_binary(out, text_of(reader->reading.owner.group));
    size_t mark = etf_binary_begin(out);
    for (size_t i = 0; i < reader->cursor_count; i++) {
        if (!reader->cursors[i].is_seeking) {
            write_position(out, &reader->cursors[i]);
        }
    }
    etf_length_end(out, mark);
}

static int64_t number_at(const struct receipt *receipt, size_t index, enum number number)
{
    return (int64_t)get_big_endian(
        receipt->positions.data + index * POSITION_BYTES + number * NUMBER_BYTES, NUMBER_BYTES);
}

struct cursor receipt_cursor(const struct receipt *receipt, size_t index)
{
    return (struct cursor){
        .partition = (int32_t)number_at(receipt, index, PARTITION),
        .next = {number_at(receipt, index, OFFSET), number_at(receipt, index, DIGEST)},
        .watermark = {number_at(receipt, index, HAS_LAST) != 0, number_at(receipt, index, LAST)},
        .is_moved = true};
}

bool receipt_read(const struct config *config, struct text term, struct receipt *receipt,
                  struct error *error)
{
    struct topic_name pipeline;
    struct term_head positions;
    if (!etf_read_tuple(&term, 3) || !read_name(&term, &pipeline) ||
        !read_name(&term, &receipt->group) || !etf_read_head(&term, &positions) ||
        positions.kind != TERM_BINARY || positions.bytes.size % POSITION_BYTES != 0) {
        return refuse_request(error, "the receipt of a batch from a subscription with a group");
    }
    receipt->positions = positions.bytes;
    receipt->count = positions.bytes.size / POSITION_BYTES;
    receipt->pipeline = config_find_pipeline(config, text_of(pipeline.string), error);
    return receipt->pipeline != NULL;
}
