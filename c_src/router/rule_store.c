#include "router/rule_store.h"

#include "base/bounds.h"
#include "os/thread.h"
#include "router/decisions.h"
#include "topic/backend.h"

#include <inttypes.h>
#include <stdlib.h>

struct failure {
    int64_t offset;
    enum rule_outcome outcome;
};

void rule_store_init(struct rule_store *book, const struct config *config,
                     const struct router *router)
{
    *book = (struct rule_store){
        .lock = PTHREAD_RWLOCK_INITIALIZER,
        .updating = PTHREAD_MUTEX_INITIALIZER,
        .control = {.config = config, .router = router, .decisions = &book->decisions}};
    rules_init(&book->rules);
}

struct reading rule_store_reading(const struct rule_store *book, struct cancellation *cancellation)
{
    return (struct reading){.config = book->control.config,
                            .topic = book->control.router->control,
                            .owner = {.pipeline = book->control.router->name},
                            .reach = REACH_FOLLOW,
                            .partition = ALL_PARTITIONS,
                            .limit = MAX_CONTROL_BYTES,
                            .takes_whole_line = true,
                            .cancellation = cancellation};
}

static bool add_failure(struct rule_store *book, struct failure failure)
{
    if (book->failure_count == book->failure_capacity) {
        struct failure *grown = array_grow(book->failures, &book->failure_capacity,
                                           book->failure_count + 1, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        book->failures = grown;
    }
    book->failures[book->failure_count++] = failure;
    return true;
}

/* False when memory runs out. */
static bool apply(struct rule_store *book, const struct record *record)
{
    struct error error;
    int64_t offset = record->origin.offset;
    if (!control_read(&book->control, record, &error)) {
        if (!book->is_quiet) {
            log_limited(&book->complaints, "%s, offset %" PRId64 ", has no effect: %s",
                        book->control.router->control, offset, error.message);
        }
        return error.code != ERROR_UNAVAILABLE;
    }
    book->is_wanted = true;
    rwlock_write(&book->lock);
    enum rule_outcome outcome = rules_apply(&book->rules, &book->control);
    if (outcome == RULE_OUT_OF_MEMORY) {
        book->is_broken = true;
    }
    rwlock_unlock(&book->lock);
    return outcome == RULE_APPLIED ||
           (outcome != RULE_OUT_OF_MEMORY && add_failure(book, (struct failure){offset, outcome}));
}

static bool note_event(struct rule_store *book, const struct record *record)
{
    return record->payload.data == NULL || decisions_note_event(&book->control, record->payload);
}

/* Each returns false when memory runs out. */
typedef bool record_taker(struct rule_store *, const struct record *);

static enum read_result take_next(struct rule_store *book, struct reader *reader,
                                  record_taker *take, struct error *error)
{
    struct record record;
    struct cursor *cursor = NULL;
    enum read_result result = reader_next(reader, &record, &cursor, error);
    return result != READ_RECORD || had_memory(take(book, &record), error) ? result : READ_FAILED;
}

bool rule_store_update(struct rule_store *book, struct error *error)
{
    enum read_result result = READ_RECORD;
    mutex_lock(&book->updating);
    while (result == READ_RECORD) {
        result = take_next(book, book->reader, apply, error);
    }
    book->is_wanted = false;
    mutex_unlock(&book->updating);
    return result != READ_FAILED;
}

void rule_store_hold(struct rule_store *book)
{
    if (book->is_wanted) {
        mutex_lock(&book->updating);
        mutex_unlock(&book->updating);
    }
    rwlock_read(&book->lock);
}

void rule_store_release(struct rule_store *book)
{
    rwlock_unlock(&book->lock);
}

int64_t rule_store_offset(struct rule_store *book)
{
    mutex_lock(&book->updating);
    int64_t offset = book->reader->cursors->next.offset;
    mutex_unlock(&book->updating);
    return offset;
}

static bool check_topic(const struct reader *reader, struct error *error)
{
    const char *topic = reader->reading.topic;
    if (reader->partition_count > 1) {
        error_fail(error, "the topic %s has %zu partitions, and a router's rules need one", topic,
                   reader->partition_count);
    } else if (reader->cursors->first.offset > 0) {
        error_fail(error,
                   "the first %" PRId64 " records of %s are gone, and with them rules; create it "
                   "anew with retention.ms=-1",
                   reader->cursors->first.offset, topic);
    } else {
        return true;
    }
    return false;
}

static bool take_stored(struct rule_store *book, struct reader *reader, record_taker *take,
                        struct error *error)
{
    struct cancellation *cancellation = reader->reading.cancellation;
    for (;;) {
        enum read_result result = take_next(book, reader, take, error);
        if (result == READ_FAILED || (result != READ_RECORD && reader_is_at_first_end(reader))) {
            return result != READ_FAILED;
        }
        if (!cancellation_allows_waiting(cancellation)) {
            cancellation->was_cut_short = cancellation_is_stopped(cancellation);
            error_fail(error, "gave up reading %s", reader->reading.topic);
            return false;
        }
        if (result != READ_RECORD) {
            reader_wait(reader);
        }
    }
}

static bool load_decisions(struct rule_store *book, struct reading reading, struct error *error)
{
    reading.topic = book->control.router->events;
    struct reader *reader = reader_open(&reading, error);
    bool is_loaded = reader != NULL && take_stored(book, reader, note_event, error);
    reader_close(reader);
    return is_loaded;
}

static void log_dormant(const struct rule_store *book)
{
    size_t index = 0;
    for (const struct route *at = NULL; (at = table_next(&book->rules.routes, &index)) != NULL;) {
        if (at->is_dormant) {
            log_line("the rule %s matches nothing, since the config now forbids its topic %s",
                     route_name(at).string, at->destination);
        }
    }
}

bool rule_store_load(struct rule_store *book, struct cancellation *cancellation,
                     struct error *error)
{
    struct reading reading = rule_store_reading(book, cancellation);
    book->reader = reader_open(&reading, error);
    bool is_loaded = book->reader != NULL && check_topic(book->reader, error) &&
                     load_decisions(book, reading, error) &&
                     take_stored(book, book->reader, apply, error);
    book->is_wanted = false;
    if (is_loaded) {
        log_dormant(book);
    }
    return is_loaded;
}

static int failure_order(const void *offset, const void *failure)
{
    int64_t a = *(const int64_t *)offset;
    int64_t b = ((const struct failure *)failure)->offset;
    return (a > b) - (a < b);
}

enum rule_outcome rule_store_outcome(struct rule_store *book, int64_t offset)
{
    mutex_lock(&book->updating);
    const struct failure *found =
        book->failure_count == 0
            ? NULL
            : bsearch(&offset, book->failures, book->failure_count, sizeof *found, failure_order);
    enum rule_outcome outcome = found != NULL ? found->outcome : RULE_APPLIED;
    mutex_unlock(&book->updating);
    return outcome;
}

void rule_store_free(struct rule_store *book)
{
    reader_close(book->reader);
    rules_free(&book->rules);
    table_free(&book->decisions);
    control_free(&book->control);
    free(book->failures);
}
