/* Every instance reads the whole control topic. One also reads it a second time, from a stored
 * position, to answer: on Kafka the one that a consumer group gives the partition to, and on files
 * the one that holds the position's lock. */
#include "router/control_consumer.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "topic/backend.h"
#include "topic/file/state.h"
#include "topic/file/topic_file.h"

#define BATCH_BYTES (512 * KIB)

enum {
    CLAIM_INTERVAL_MS = 500
};

struct answerer {
    struct control_consumer *board;
    struct control control;
    struct reading reading;
    int claim;
    int64_t claim_due_ms;
    struct reader *reader; /* NULL while another process has the claim */
    struct writer *writer;
    struct record_buffer events;
};

static bool check_refusals(const struct record_buffer *events, struct error *error)
{
    for (size_t i = 0; i < events->count; i++) {
        struct error rejection;
        if (events->items[i].refusal == NULL) {
            continue;
        }
        record_buffer_explain(events, i, &rejection);
        if (!events->items[i].is_too_large) {
            error_fail(error, "cannot answer: %s", rejection.message);
            return false;
        }
        log_line("a control record goes unanswered: %s", rejection.message);
    }
    return true;
}

static bool settle(void *context, struct error *error)
{
    struct answerer *a = context;
    bool is_settled = writer_send(a->writer, &a->events, error) &&
                      check_refusals(&a->events, error) && writer_sync(a->writer, error) &&
                      reader_commit(a->reader, error);
    record_buffer_clear(&a->events);
    return is_settled;
}

static bool try_to_claim(struct answerer *a, struct error *error)
{
    if (a->reader != NULL || clock_monotonic_ms() < a->claim_due_ms) {
        return true;
    }
    a->claim_due_ms = clock_monotonic_ms() + CLAIM_INTERVAL_MS;
    if (!state_claim(a->reading.config, &a->reading.owner, &a->claim, error)) {
        state_release(a->claim);
        a->claim = -1;
        return error->code == ERROR_REFUSED;
    }
    a->reader = reader_open(&a->reading, error);
    return a->reader != NULL;
}

/* An answer goes out only once its record is in force here. */
static bool await_rules(struct control_consumer *board, int64_t offset, struct error *error)
{
    while (rule_store_offset(&board->book) <= offset) {
        if (!cancellation_allows_draining(&board->cancellation)) {
            error_fail(error, "gave up reading %s", board->book.control.router->control);
            return false;
        }
        reader_wait(board->book.reader);
        if (!rule_store_update(&board->book, error)) {
            return false;
        }
    }
    return true;
}

/* So that under --once a pipeline that reads it finds it empty, and not missing. */
static void create_destination(const struct answerer *a)
{
    const struct config *config = a->reading.config;
    const char *topic = a->control.destination;
    if (!config->uses_kafka && config_reads_topic(config, topic)) {
        topic_file_touch(config, topic);
    }
}

static bool answer(struct answerer *a, const struct record *record, struct error *error)
{
    struct rule_store *book = &a->board->book;
    struct error rejection;
    if (!await_rules(a->board, record->origin.offset, error)) {
        return false;
    }
    enum rule_outcome outcome = rule_store_outcome(book, record->origin.offset);
    bool is_sound = control_read(&a->control, record, &rejection);
    if (!is_sound && rejection.code == ERROR_UNAVAILABLE) {
        error_fail(error, "out of memory");
        return false;
    }
    if (is_sound && outcome != RULE_APPLIED) {
        outcome_explain(outcome, &rejection);
    }
    if (is_sound && outcome == RULE_APPLIED) {
        create_destination(a);
    }
    control_write_event(&a->events.lines, &a->control, &record->origin,
                        is_sound && outcome == RULE_APPLIED ? NULL : &rejection, clock_epoch_ms());
    record_buffer_close(&a->events, record);
    return record_buffer_size(&a->events) < BATCH_BYTES || settle(a, error);
}

static bool answer_all(struct answerer *a, struct error *error)
{
    struct record record;
    struct cursor *cursor = NULL;
    enum read_result result = READ_RECORD;
    while ((result = reader_next(a->reader, &record, &cursor, error)) == READ_RECORD) {
        if (!answer(a, &record, error)) {
            return false;
        }
    }
    return result != READ_FAILED && settle(a, error);
}

static bool work(struct answerer *a, struct error *error)
{
    struct control_consumer *board = a->board;
    while (rule_store_update(&board->book, error) && try_to_claim(a, error)) {
        board->is_ready = true;
        if (a->reader != NULL && !answer_all(a, error)) {
            return false;
        }
        if (cancellation_is_stopped(&board->cancellation) ||
            (board->once && (a->reader == NULL || reader_is_at_first_end(a->reader)))) {
            return true;
        }
        reader_wait(board->book.reader);
    }
    return false;
}

static bool open_topics(struct answerer *a, struct error *error)
{
    const struct config *config = a->reading.config;
    a->writer = writer_open(config, &a->board->cancellation, error);
    /* On files, a control topic that is missing is one with no rules yet. */
    return a->writer != NULL && writer_prepare(a->writer, a->events.topic, &(size_t){1}, error) &&
           (!config->uses_kafka ||
            writer_prepare(a->writer, a->reading.topic, &(size_t){1}, error));
}

bool control_consumer_run(struct control_consumer *board, struct error *error)
{
    struct answerer a = {.board = board,
                         .control = board->book.control,
                         .reading = rule_store_reading(&board->book, &board->cancellation),
                         .claim = -1,
                         .events = {.topic = board->book.control.router->events}};
    a.reading.owner.kind = OWNER_CONTROL;
    a.reading.joins_group = true;
    a.reading.settle = settle;
    a.reading.context = &a;
    bool is_well = open_topics(&a, error) &&
                   rule_store_load(&board->book, &board->cancellation, error) && work(&a, error);
    is_well |= board->cancellation.was_cut_short;
    reader_close(a.reader);
    writer_close(a.writer);
    state_release(a.claim);
    record_buffer_free(&a.events);
    control_free(&a.control);
    return is_well;
}
