#include "run/rulebook.h"

#include "base/bounds.h"
#include "run/topics.h"
#include "service/thread.h"

#include <inttypes.h>
#include <stdlib.h>

struct setback {
    int64_t offset;
    enum ruling ruling;
};

void rulebook_init(struct rulebook *book, const struct config *config, const struct router *router)
{
    *book = (struct rulebook){.lock = PTHREAD_RWLOCK_INITIALIZER,
                              .control = {.config = config, .router = router}};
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
        /* It may be an old rule that a changed config forbids, which no event would tell. */
        if (!book->is_quiet) {
            log_rationed(&book->complaints, "%s, offset %" PRId64 ", has no effect: %s",
                         book->control.router->control, offset, error.message);
        }
        return error.code != ERROR_UNAVAILABLE;
    }
    rwlock_write(&book->lock);
    enum ruling ruling = rules_apply(&book->rules, &book->control, offset);
    if (ruling == RULING_OUT_OF_MEMORY) {
        book->is_broken = true;
    }
    rwlock_unlock(&book->lock);
    return ruling == RULING_APPLIED ||
           (ruling != RULING_OUT_OF_MEMORY && add_setback(book, (struct setback){offset, ruling}));
}

bool rulebook_update(struct rulebook *book, struct problem *problem)
{
    struct record record;
    struct cursor *cursor = NULL;
    enum read_result result = READ_RECORD;
    while ((result = reader_next(book->reader, &record, &cursor, problem)) == READ_RECORD) {
        if (!apply(book, &record)) {
            problem_out_of_memory(problem);
            return false;
        }
    }
    return result != READ_FAILED;
}

static bool check_topic(const struct reader *reader, struct problem *problem)
{
    const char *topic = reader->reading.topic;
    if (reader->partition_count > 1) {
        problem_set(problem, "the topic %s has %zu partitions, and a router's rules need one",
                    topic, reader->partition_count);
    } else if (reader->cursors->first.offset > 0) {
        problem_set(problem,
                    "the first %" PRId64 " records of %s are gone, and with them rules; create it "
                    "anew with retention.ms=-1",
                    reader->cursors->first.offset, topic);
    } else {
        return true;
    }
    return false;
}

bool rulebook_load(struct rulebook *book, struct patience *patience, struct problem *problem)
{
    struct reading reading = rulebook_reading(book, patience);
    book->reader = reader_open(&reading, problem);
    if (book->reader == NULL || !check_topic(book->reader, problem)) {
        return false;
    }
    while (rulebook_update(book, problem)) {
        if (reader_is_at_first_end(book->reader)) {
            return true;
        }
        if (!patience_lasts(patience)) {
            patience->was_cut_short = patience_is_stopped(patience);
            problem_set(problem, "gave up reading %s", reading.topic);
            return false;
        }
        reader_wait(book->reader);
    }
    return false;
}

static int setback_order(const void *offset, const void *setback)
{
    int64_t a = *(const int64_t *)offset;
    int64_t b = ((const struct setback *)setback)->offset;
    return (a > b) - (a < b);
}

enum ruling rulebook_ruling(const struct rulebook *book, int64_t offset)
{
    const struct setback *found =
        book->setback_count == 0
            ? NULL
            : bsearch(&offset, book->setbacks, book->setback_count, sizeof *found, setback_order);
    return found != NULL ? found->ruling : RULING_APPLIED;
}

void rulebook_free(struct rulebook *book)
{
    reader_close(book->reader);
    rules_free(&book->rules);
    control_free(&book->control);
    free(book->setbacks);
}
