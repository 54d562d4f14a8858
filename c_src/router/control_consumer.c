/* Every instance reads the whole control topic. One also reads it a second time, from a stored
 * position, to answer: on Kafka the one that a consumer group gives the partition to, and on files
 * the one that has claimed the position. */
#include "router/control_consumer.h"

#include "base/clock.h"
#include "engine/engine.h"

#define BUFFER_BYTES (512 * KIB)

enum {
    CLAIM_INTERVAL_MS = 500
};

struct answer_sink {
    struct sink base;
    struct rule_store *store;
    bool once;
    int claim;
    struct source *source; /* NULL while another process has the claim */
    struct writer *writer;
    struct control control;
    struct record_buffer events;
};

/* An answer goes out only once its record is in force here. */
static bool answer(struct sink *base, const struct result *result, const struct jitter *jitter,
                   struct error *error)
{
    (void)jitter;
    struct answer_sink *sink = (struct answer_sink *)base;
    const struct record *record = result->record;
    enum rule_outcome outcome = RULE_APPLIED;
    if (!rule_store_await(sink->store, record->origin.offset, &outcome, error)) {
        return false;
    }
    struct error rejection;
    bool is_valid = control_read(&sink->control, record, &rejection);
    bool is_applied = is_valid && outcome == RULE_APPLIED;
    if (is_valid && !is_applied) {
        outcome_explain(outcome, &rejection);
    }
    /* So that under --once a pipeline that reads it finds it empty, and not missing. */
    if (is_applied && config_reads_topic(sink->control.config, sink->control.destination)) {
        backend_touch(sink->store->backend, sink->control.destination);
    }
    control_write_event(&sink->events.lines, &sink->control, &record->origin,
                        is_applied ? NULL : &rejection, clock_epoch_ms());
    record_buffer_close(&sink->events, record);
    base->is_full = record_buffer_size(&sink->events) >= BUFFER_BYTES;
    return had_memory(is_valid || rejection.code != ERROR_UNAVAILABLE, error);
}

static bool flush(struct sink *base, struct error *error)
{
    struct answer_sink *sink = (struct answer_sink *)base;
    struct record_buffer *events = &sink->events;
    struct refusal refusal;
    if (!writer_send(sink->writer, &events, 1, error)) {
        return false;
    }
    for (size_t next = 0; record_buffer_next_refusal(events, &next, &refusal);) {
        if (refusal.error.code != ERROR_TOO_LARGE) {
            error_fail(error, "cannot answer: %s", refusal.error.message);
            return false;
        }
        log_warning("a control record goes unanswered: %s", refusal.error.message);
    }
    record_buffer_clear(events);
    base->is_finished = sink->once && source_is_at_first_end(sink->source);
    /* A member of the group that has no partition gets no records, and needs the rules too. */
    bool is_updated = rule_store_update(sink->store, error);
    base->flush_due_ms = sink->store->update_due_ms;
    return is_updated;
}

static bool sync_events(struct sink *base, struct error *error)
{
    return writer_sync(((struct answer_sink *)base)->writer, error);
}

static bool try_to_claim(struct answer_sink *sink, struct error *error)
{
    struct source_options options = rule_store_options(sink->store);
    options.owner.kind = OWNER_CONTROL;
    options.joins_group = true;
    enum claim_result result =
        backend_claim(sink->store->backend, &options.owner, &sink->claim, error);
    if (result == CLAIM_GRANTED) {
        sink->source = source_open(sink->store->backend, options, error);
    }
    return result == CLAIM_TAKEN || sink->source != NULL;
}

static bool answer_when_claimed(struct answer_sink *sink, struct error *error)
{
    struct cancellation *cancellation = sink->store->cancellation;
    while (sink->source == NULL) {
        if (sink->once || cancellation_is_stopped(cancellation)) {
            return true;
        }
        cancellation_sleep(cancellation, clock_monotonic_ms() + CLAIM_INTERVAL_MS);
        if (!rule_store_update(sink->store, error) || !try_to_claim(sink, error)) {
            return false;
        }
    }
    struct input input = {.source = sink->source};
    return !engine_has_failed(engine_run(
        (struct engine_options){&input, 1, &sink->base, NULL, cancellation, NULL}, error));
}

static bool prepare_topics(struct answer_sink *sink, struct error *error)
{
    const struct rule_store *store = sink->store;
    if (!writer_prepare(sink->writer, store->router->events, &(size_t){1}, error)) {
        return false;
    }
    /* Where anyone may create a topic, a missing one has no rules yet. */
    return store->backend->methods->touch != NULL ||
           writer_prepare(sink->writer, store->router->control, &(size_t){1}, error);
}

bool control_consumer_run(struct rule_store *store, bool once, void (*on_ready)(void *),
                          void *context, struct error *error)
{
    static const struct sink_methods methods = {
        .write = answer, .flush = flush, .sync = sync_events};
    struct answer_sink sink = {.base = {.methods = &methods},
                               .store = store,
                               .once = once,
                               .claim = -1,
                               .writer = writer_open(store->backend, store->cancellation, error),
                               .control = store->control,
                               .events = record_buffer_make(store->router->events)};
    bool is_ready = sink.writer != NULL && prepare_topics(&sink, error) &&
                    rule_store_load(store, error) && try_to_claim(&sink, error);
    if (is_ready) {
        store->state = RULES_READY;
        on_ready(context);
    }
    bool is_well = is_ready && answer_when_claimed(&sink, error);
    source_close(sink.source);
    writer_close(sink.writer);
    claim_release(sink.claim);
    record_buffer_free(&sink.events);
    control_free(&sink.control);
    return is_well || store->cancellation->was_cut_short;
}
