#include "router/rule_store.h"

#include "base/bounds.h"
#include "os/thread.h"
#include "router/decisions.h"
#include "topic/backend.h"

#include <inttypes.h>
#include <stdlib.h>

struct setback {
    int64_t offset;
    enum ruling ruling;
};

void rulebook_init(struct rulebook *book, const struct config *config, const struct router *router)
{
    *book = (struct rulebook){
        .lock = PTHREAD_RWLOCK_INITIALIZER,
        .updating = PTHREAD_MUTEX_INITIALIZER,
        .control = {.config = config, .router = router, .precedents = &book->precedents}};
    rules_init(&book->rules);
}

struct reading rulebook_reading(const struct rulebook *book, struct patience *patience)
{
    return (struct reading){.config = book->control.config,
                            .topic = book->control.router->control,
                            .keeper = {.pipeline = book->control.router->name},
                            .reach = REACH_FOLLOW,
                            .partition = ALL_PARTITIONS,
                            .limit = MAX_CONTROL_BYTES,
                            .takes_whole_line = true,
                            .patience = patience};
}

static bool add_setback(struct rulebook *book, struct setback setback)
{
    if (book->setback_count == book->setback_capacity) {
        struct setback *grown = array_grow(book->setbacks, &book->setback_capacity,
                                           book->setback_count + 1, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        book->setbacks = grown;
    }
    book->setbacks[book->setback_count++] = setback;
    return true;
}

/* False when memory runs out. */
static bool apply(struct rulebook *book, const struct record *record)
{
    struct error error;
    int64_t offset = record->origin.offset;
    if (!control_read(&book->control, record, &error)) {
        if (!book->is_quiet) {
            log_rationed(&book->complaints, "%s, offset %" PRId64 ", has no effect: %s",
                         book->control.router->control, offset, error.message);
        }
        return error.code != ERROR_UNAVAILABLE;
    }
    book->is_wanted = true;
    rwlock_write(&book->lock);
    enum ruling ruling = rules_apply(&book->rules, &book->control);
    if (ruling == RULING_OUT_OF_MEMORY) {
        book->is_broken = true;
    }
    rwlock_unlock(&book->lock);
    return ruling == RULING_APPLIED ||
           (ruling != RULING_OUT_OF_MEMORY && add_setback(book, (struct setback){offset, ruling}));
}

static bool note_event(struct rulebook *book, const struct record *record)
{
    return record->payload.data == NULL || precedents_note_event(&book->control, record->payload);
}

/* Each returns false when memory runs out. */
typedef bool record_taker(struct rulebook *, const struct record *);

static enum read_result take_next(struct rulebook *book, struct reader *reader, record_taker *take,
                                  struct error *error)
{
    struct record record;
    struct cursor *cursor = NULL;
    enum read_result result = reader_next(reader, &record, &cursor, error);
    return result != READ_RECORD || had_memory(take(book, &record), error) ? result : READ_FAILED;
}

bool rulebook_update(struct rulebook *book, struct error *error)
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

void rulebook_hold(struct rulebook *book)
{
    if (book->is_wanted) {
        mutex_lock(&book->updating);
        mutex_unlock(&book->updating);
    }
    rwlock_read(&book->lock);
}

void rulebook_release(struct rulebook *book)
{
    rwlock_unlock(&book->lock);
}

int64_t rulebook_offset(struct rulebook *book)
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

static bool take_stored(struct rulebook *book, struct reader *reader, record_taker *take,
                        struct error *error)
{
    struct patience *patience = reader->reading.patience;
    for (;;) {
        enum read_result result = take_next(book, reader, take, error);
        if (result == READ_FAILED || (result != READ_RECORD && reader_is_at_first_end(reader))) {
            return result != READ_FAILED;
        }
        if (!patience_lasts(patience)) {
            patience->was_cut_short = patience_is_stopped(patience);
            error_fail(error, "gave up reading %s", reader->reading.topic);
            return false;
        }
        if (result != READ_RECORD) {
            reader_wait(reader);
        }
    }
}

static bool load_precedents(struct rulebook *book, struct reading reading, struct error *error)
{
    reading.topic = book->control.router->events;
    struct reader *reader = reader_open(&reading, error);
    bool is_loaded = reader != NULL && take_stored(book, reader, note_event, error);
    reader_close(reader);
    return is_loaded;
}

static void log_dormant(const struct rulebook *book)
{
    size_t index = 0;
    for (const struct route *at = NULL; (at = table_next(&book->rules.routes, &index)) != NULL;) {
        if (at->is_dormant) {
            log_line("the rule %s matches nothing, since the config now forbids its topic %s",
                     route_name(at).string, at->destination);
        }
    }
}

bool rulebook_load(struct rulebook *book, struct patience *patience, struct error *error)
{
    struct reading reading = rulebook_reading(book, patience);
    book->reader = reader_open(&reading, error);
    bool is_loaded = book->reader != NULL && check_topic(book->reader, error) &&
                     load_precedents(book, reading, error) &&
                     take_stored(book, book->reader, apply, error);
    book->is_wanted = false;
    if (is_loaded) {
        log_dormant(book);
    }
    return is_loaded;
}

static int setback_order(const void *offset, const void *setback)
{
    int64_t a = *(const int64_t *)offset;
    int64_t b = ((const struct setback *)setback)->offset;
    return (a > b) - (a < b);
}

enum ruling rulebook_ruling(struct rulebook *book, int64_t offset)
{
    mutex_lock(&book->updating);
    const struct setback *found =
        book->setback_count == 0
            ? NULL
            : bsearch(&offset, book->setbacks, book->setback_count, sizeof *found, setback_order);
    enum ruling ruling = found != NULL ? found->ruling : RULING_APPLIED;
    mutex_unlock(&book->updating);
    return ruling;
}

void rulebook_free(struct rulebook *book)
{
    reader_close(book->reader);
    rules_free(&book->rules);
    table_free(&book->precedents);
    control_free(&book->control);
    free(book->setbacks);
}
