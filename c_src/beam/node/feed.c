#include "beam/node/feed.h"

#include "base/bounds.h"
#include "topic/backend.h"

/* Small enough that other callers on the connection hardly wait behind one, and large enough that
 * acknowledging each costs little. */
#define BUNDLE_BYTES (192 * KIB)

enum {
    RECORDS_BETWEEN_REPORTS = 4096
};

static struct reading reading_for(struct feed *feed, const struct config *config)
{
    const struct feed_options *options = &feed->options;
    return (struct reading){
        .config = config,
        .topic = options->pipeline->input,
        .keeper = {.kind = options->group.string[0] != '\0' ? KEEPER_GROUP : KEEPER_NONE,
                   .pipeline = options->pipeline->name,
                   .group = options->group.string},
        .reach = options->follows ? REACH_FOLLOW : REACH_END,
        .partition = options->partition,
        .from_end = options->start == FROM_END,
        .limit = examiner_limit(&feed->step.examiner),
        .patience = &feed->patience};
}

static bool settle_start(struct feed *feed, struct error *error)
{
    struct reader *reader = feed->reader;
    /* A group that dies before its first acknowledgement must not start at a later end. */
    bool pins_start = reader->reading.from_end && reader->reading.keeper.kind == KEEPER_GROUP;
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        cursor->is_seeking = feed->options.start == FROM_TIMESTAMP && !cursor->is_stored;
        cursor->is_moved = pins_start && !cursor->is_stored;
    }
    return reader_commit(reader, error);
}

bool feed_open(struct feed *feed, const struct meters *meters, struct error *error)
{
    feed->bundle.options = &feed->options;
    feed->step = step_make(meters->config, feed->options.pipeline);
    feed->meter = meter_of(meters, feed->options.pipeline->normalizer);
    feed->gauge.patience = &feed->patience;
    meter_attach(feed->meter, &feed->gauge);
    struct reading reading = reading_for(feed, meters->config);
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
    if (!step_judge(&feed->step, &cursor->timeline, false, &verdict, error)) {
        return READ_FAILED;
    }
    cursor->is_seeking =
        cursor->is_seeking && !(verdict_passes(&verdict) && verdict.message.has_timestamp &&
                                verdict.message.timestamp >= feed->options.timestamp);
    if (!cursor->is_seeking) {
        step_count(&feed->step, &verdict);
        bundle_add(&feed->bundle, &feed->step, &verdict);
    }
    return READ_RECORD;
}

enum read_result feed_gather(struct feed *feed, struct error *error)
{
    for (size_t count = 1; !patience_is_stopped(&feed->patience); count++) {
        enum read_result result = take_record(feed, error);
        size_t size = bundle_size(&feed->bundle);
        if (result == READ_FAILED && error->code != ERROR_POSITION_LOST) {
            /* Its receipt could reach past the record that failed. */
            bundle_free(&feed->bundle);
        }
        if (result == READ_END || result == READ_FAILED) {
            return result;
        }
        if (size >= BUNDLE_BYTES || (result == READ_IDLE && size > 0)) {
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
    meter_take(feed->meter, &feed->step.tally);
    examiner_trim(&feed->step.examiner);
    feed->gauge.lag = reader_lag(feed->reader);
    reader_renew(feed->reader);
}

void feed_close(struct feed *feed)
{
    reader_close(feed->reader);
    meter_detach(feed->meter, &feed->gauge);
    step_free(&feed->step);
    bundle_free(&feed->bundle);
}
