/* The positions are a JSON array, of a partition's number and its position in turn. */
#include "beam/node/receipt.h"

#include "beam/node/request_queue.h"
#include "term/write.h"

#include <stdlib.h>

static int append_json(const char *bytes, size_t size, void *out)
{
    buf_append(out, (struct text){bytes, size});
    return 0;
}

void receipt_write(struct buf *out, const struct source *source, const bool *is_left_out)
{
    json_t *positions = json_array();
    for (size_t i = 0; i < source->partition_count; i++) {
        const struct partition *partition = &source->partitions[i];
        out->failed |=
            !is_left_out[i] &&
            (json_array_append_new(positions, json_integer(partition->id)) != 0 ||
             json_array_append_new(positions, position_to_json(&partition->position, true)) != 0);
    }
    etf_tuple(out, 3);
    etf_binary(out, text_of(source->options.owner.pipeline));
    etf_binary(out, text_of(source->options.owner.group));
    size_t mark = etf_binary_begin(out);
    out->failed |= json_dump_callback(positions, append_json, out, JSON_COMPACT) != 0;
    etf_length_end(out, mark);
    json_decref(positions);
}

static bool read_positions(struct text text, struct receipt *receipt)
{
    json_t *positions = json_loadb(text.data, text.size, 0, NULL);
    receipt->count = json_array_size(positions) / 2;
    receipt->partitions = calloc(receipt->count + 1, sizeof *receipt->partitions);
    bool is_read = json_is_array(positions) && receipt->partitions != NULL;
    for (size_t i = 0; is_read && i < receipt->count; i++) {
        struct partition *partition = &receipt->partitions[i];
        partition->id = (int32_t)json_integer_value(json_array_get(positions, 2 * i));
        partition->is_dirty = true;
        is_read =
            position_from_json(json_array_get(positions, 2 * i + 1), true, &partition->position);
    }
    json_decref(positions);
    return is_read;
}

bool receipt_read(const struct config *config, struct text term, struct receipt *receipt,
                  struct error *error)
{
    struct topic_name pipeline;
    struct term_head positions;
    *receipt = (struct receipt){0};
    if (!etf_read_tuple(&term, 3) || !read_name(&term, &pipeline) ||
        !read_name(&term, &receipt->group) || !etf_read_head(&term, &positions) ||
        positions.kind != TERM_BINARY || !read_positions(positions.bytes, receipt)) {
        return refuse_request(error, "the receipt of a batch from a subscription with a group");
    }
    receipt->pipeline = config_find_pipeline(config, text_of(pipeline.string), error);
    return receipt->pipeline != NULL;
}

static bool find_target(const struct config *config, struct text arguments,
                        struct request_target *target, struct error *error)
{
    struct receipt receipt;
    bool is_read = receipt_read(config, arguments, &receipt, error);
    *target = (struct request_target){.pipeline = receipt.pipeline, .group = receipt.group};
    free(receipt.partitions);
    return is_read;
}

static bool commit(struct topic_client *client, struct receipt *receipt, struct error *error)
{
    const struct request_target *target = &client->target;
    if (client->source == NULL) {
        struct source_options options = source_options_make(
            target->pipeline->input,
            (struct position_owner){OWNER_GROUP, target->pipeline->name, target->group.string},
            client->cancellation);
        options.mode = READ_POSITIONS;
        client->source = source_open(client->backend, options, error);
    }
    return (client->source != NULL &&
            source_commit_these(client->source, receipt->partitions, receipt->count, error)) ||
           topic_client_fail(client, error);
}

/* `{:ack, receipt}` */
static bool acknowledge(struct topic_client *client, struct text arguments, struct error *error)
{
    struct receipt receipt;
    bool is_stored = receipt_read(client->backend->config, arguments, &receipt, error) &&
                     commit(client, &receipt, error);
    free(receipt.partitions);
    return is_stored;
}

const struct request_type ack_request_type = {find_target, acknowledge};
