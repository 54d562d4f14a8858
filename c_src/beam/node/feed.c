#include "beam/node/feed.h"

#include "base/bounds.h"
#include "topic/backend.h"

/* Small enough that other callers on the connection hardly wait behind one, and large enough that
 * acknowledging each costs little. */
#define BATCH_ENCODER_BYTES (192 * KIB)

enum {
    RECORDS_BETWEEN_REPORTS = 4096
};

static struct reading reading_for(struct feed *feed, const struct config *config)
{
    const struct feed_options *options = &feed->options;
    return (struct reading){
        .config = config,
        .topic = options->pipeline->input,
        .owner = {.kind = options->group.string[0] != '\0' ? OWNER_GROUP : OWNER_NONE,
                  .pipeline = options->pipeline->name,
                  .group = options->group.string},
        .reach = options->follows ? REACH_FOLLOW : REACH_END,
        .partition = options->partition,
        .from_end = options->start == FROM_END,
        .limit = decoder_limit(&feed->step.decoder),
        .cancellation = &feed->cancellation};
}

static bool settle_start(struct feed *feed, struct error *error)
{
    struct reader *reader = feed->reader;
    /* A group that dies before its first acknowledgement must not start at a later end. */
    bool pins_start = reader->reading.from_end && reader->reading.owner.kind == OWNER_GROUP;
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        cursor->is_seeking = feed->options.start == FROM_TIMESTAMP && !cursor->is_stored;
        cursor->is_moved = pins_start && !cursor->is_stored;
    }
    return reader_commit(reader, error);
}

bool feed_open(struct feed *feed, const struct registry *registry, struct error *error)
{
    feed->batch_encoder.options = &feed->options;
    feed->step = step_make(registry->config, feed->options.pipeline);
    feed->metrics = registry_find(registry, feed->options.pipeline->normalizer);
    feed->gauge.cancellation = &feed->cancellation;
    metrics_attach(feed->metrics, &feed->gauge);
    struct reading reading = reading_for(feed, registry->config);
    feed->reader = reader_open(&reading, error);
    return feed->reader != NULL && settle_start(feed, error);
}

static enum read_result take_record(struct feed *feed, struct error *error)
{
    struct verdict verdict;
    struct cursor *cursor = NULL;
    enum read_result result = reader_next(feed->reader, &verdict.record, &cursor, error);
    if (result != READ_RECORD) {
        return result;
    }
    if (!step_judge(&feed->step, &cursor->watermark, false, &verdict, error)) {
        return READ_FAILED;
    }
    cursor->is_seeking =
        cursor->is_seeking && !(verdict_passes(&verdict) && verdict.message.has_timestamp &&
                                verdict.message.timestamp >= feed->options.timestamp);
    if (!cursor->is_seeking) {
        step_count(&feed->step, &verdict);
        batch_encoder_add(&feed->batch_encoder, &feed->step, &verdict);
    }
    return READ_RECORD;
}

enum read_result feed_gather(struct feed *feed, struct error *error)
{
    for (size_t count = 1; !cancellation_is_stopped(&feed->cancellation); count++) {
        enum read_result result = take_record(feed, error);
        size_t size = batch_encoder_size(&feed->batch_encoder);
        if (result == READ_FAILED && error->code != ERROR_POSITION_LOST) {
            /* Its receipt could reach past the record that failed. */
            batch_encoder_free(&feed->batch_encoder);
        }
        if (result == READ_END || result == READ_FAILED) {
            return result;
        }
        if (size >= BATCH_ENCODER_BYTES || (result == READ_IDLE && size > 0)) {
            return READ_RECORD;
        }
        if (result == READ_IDLE || count % RECORDS_BETWEEN_REPORTS == 0) {
            feed_report(feed);
        }
        if (result == READ_IDLE) {
            reader_wait(feed->reader);
        }
    }
    return READ_IDLE;
}

void feed_report(struct feed *feed)
{
    metrics_take(feed->metrics, &feed->step.counters);
    decoder_trim(&feed->step.decoder);
    feed->gauge.lag = reader_lag(feed->reader);
    reader_renew(feed->reader);
}

void feed_close(struct feed *feed)
{
    reader_close(feed->reader);
    metrics_detach(feed->metrics, &feed->gauge);
    step_free(&feed->step);
    batch_encoder_free(&feed->batch_encoder);
}
