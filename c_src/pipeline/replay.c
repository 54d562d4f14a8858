#include "pipeline/replay.h"

#include "engine/engine.h"
#include "os/log.h"
#include "topic/stream/stream.h"
#include "topic/topic_map.h"

#include <inttypes.h>

#define BUFFER_BYTES (4 * MIB)

/* Records for one topic, and the letter of each in case it is refused. */
struct topic_buffer {
    struct topic_map_entry entry;
    struct record_buffer records;
    struct record_buffer letters;
};

/* One reading of the letters. */
struct replay_sink {
    struct sink base;
    struct replay_options options;
    struct writer *writer; /* NULL for a pass that only looks */
    bool reports;
    struct envelope_reader envelopes;
    struct tape tape;
    struct topic_map topics;
    /* For the errors topic, if the letters come from there. */
    struct record_buffer dead;
    size_t size; /* about that of all it holds */
    struct replay_counts counts;
};

/* The value of one of the letter's keys, or NULL. */
static const struct token *find_value(const struct replay_sink *sink, const char *name)
{
    const struct tape *tape = &sink->envelopes.tape;
    const struct token *key = tape_find_key(tape, tape->tokens, text_of(name));
    return key != NULL ? key + 1 : NULL;
}

static bool has_string(const struct replay_sink *sink, const char *name, const char *string)
{
    const struct token *value = find_value(sink, name);
    return value != NULL && value->kind == TOKEN_STRING &&
           text_is(token_text(&sink->envelopes.tape, value), string);
}

/* Letters from an input that no pipeline has any more are ours, or nobody would replay them. */
static bool is_anothers(const struct replay_sink *sink, struct text topic)
{
    const struct config *config = sink->options.backend->config;
    for (const struct pipeline *other = config->pipelines;
         other < config->pipelines + config->pipeline_count; other++) {
        if (other != sink->options.pipeline && other->normalizer != NULL &&
            text_is(topic, other->input) &&
            strcmp(other->errors, sink->options.pipeline->errors) == 0) {
            return true;
        }
    }
    return false;
}

/* Adds the letter as it is, but marked as one that a replay has seen. */
static void copy_letter(struct record_buffer *buffer, const struct record *line)
{
    struct text letter = text_trim(line->payload);
    if (text_ends_with(letter, "\"}")) {
        buf_append(&buffer->lines, (struct text){letter.data, letter.size - strlen("}")});
        letter = text_of(REPLAYED_ENDING);
    }
    buf_append(&buffer->lines, letter);
    buf_append_byte(&buffer->lines, '\n');
    record_buffer_close(buffer, line);
}

static void note_time(struct replay_counts *counts, int64_t timestamp)
{
    if (!counts->has_oldest || timestamp < counts->oldest) {
        counts->has_oldest = true;
        counts->oldest = timestamp;
    }
}

static uint64_t *count_for(struct replay_sink *sink, const struct record_buffer *records)
{
    bool is_input =
        !records->is_routed && strcmp(records->topic, sink->options.pipeline->input) == 0;
    return is_input ? &sink->counts.appended : &sink->counts.resent;
}

static bool is_own_topic(const struct pipeline *pipeline, const char *topic)
{
    return strcmp(topic, pipeline->output) == 0 || strcmp(topic, pipeline->jitter) == 0;
}

static void add_record(struct replay_sink *sink, const char *topic, const struct record *record,
                       const struct record *line)
{
    const struct pipeline *pipeline = sink->options.pipeline;
    bool is_input = strcmp(topic, pipeline->input) == 0;
    struct error unused;
    struct topic_buffer *topic_buffer =
        topic_map_find(&sink->topics, topic, sizeof *topic_buffer, &unused);
    if (topic_buffer == NULL) {
        sink->dead.lines.failed = true;
        return;
    }
    struct record_buffer *records = &topic_buffer->records;
    records->topic = topic_buffer->entry.topic;
    records->is_routed = !is_input && !is_own_topic(pipeline, topic);
    sink->options.backend->methods->encode(records, record,
                                           is_input && pipeline->input_format == INPUT_ENVELOPE);
    copy_letter(&topic_buffer->letters, line);
    ++*count_for(sink, records);
}

/* A letter may have been edited, so it gets no further than a rule could. */
static bool find_destination(const struct replay_sink *sink, char topic[TOPIC_NAME_SIZE])
{
    const struct pipeline *pipeline = sink->options.pipeline;
    const struct token *value = find_value(sink, "destination");
    return value != NULL && value->kind == TOKEN_STRING &&
           topic_name_copy(topic, token_text(&sink->envelopes.tape, value)) &&
           (is_own_topic(pipeline, topic) ||
            (pipeline->router != NULL &&
             config_check_destination(sink->options.backend->config, pipeline->router, topic) ==
                 NULL));
}

static bool resend(struct replay_sink *sink, const struct record *record, const struct record *line,
                   struct error *error)
{
    char topic[TOPIC_NAME_SIZE];
    struct recognized found;
    if (!find_destination(sink, topic)) {
        error_set(error, ERROR_INVALID_VALUE, NO_OFFSET,
                  "Expected a destination that the pipeline may write, found another.");
        copy_letter(&sink->dead, line);
        return false;
    }
    if (recognize_line(record->payload, &found) && found.has_timestamp) {
        note_time(&sink->counts, found.timestamp);
    }
    add_record(sink, topic, record, line);
    return true;
}

static bool parse_again(struct replay_sink *sink, const struct record *record,
                        const struct record *line, struct error *error)
{
    struct message message;
    if (normalize_payload(sink->options.pipeline->normalizer, &sink->tape, record->payload,
                          &message, error)) {
        if (message.has_timestamp) {
            note_time(&sink->counts, message.timestamp);
        }
        add_record(sink, sink->options.pipeline->input, record, line);
        return true;
    }
    write_dead_letter(&sink->dead.lines, record, error, (struct attempt){.is_replay = true});
    record_buffer_close(&sink->dead, line);
    return false;
}

/* False for what is no envelope. A letter with no payload is one, with an error. */
static bool open_letter(struct replay_sink *sink, const struct record *line, struct record *record,
                        struct error *error)
{
    *record = (struct record){0};
    if (line->payload.data == NULL) {
        error_set(error, ERROR_TOO_LARGE, NO_OFFSET,
                  "Expected a dead letter, found one too large.");
        return false;
    }
    if (!envelope_read(&sink->envelopes, line->payload, record, error)) {
        return record->origin.topic.data != NULL;
    }
    if (record->origin.topic.data == NULL) {
        record->origin.topic = text_of(sink->options.pipeline->input);
    }
    error_set(error, ERROR_MISSING_FIELD, NO_OFFSET, "Expected a payload, found null.");
    return true;
}

/* False, with the error, for a letter that stays dead. */
static bool take_letter(struct replay_sink *sink, const struct record *line, struct error *error)
{
    struct record record;
    bool is_envelope = open_letter(sink, line, &record, error);
    if (error->code == ERROR_UNAVAILABLE) {
        sink->dead.lines.failed = true;
        return true;
    }
    /* Others may share the errors topic. */
    if (sink->options.file == NULL && (!is_envelope || find_value(sink, "error") == NULL ||
                                       is_anothers(sink, record.origin.topic))) {
        sink->counts.foreign++;
        return true;
    }
    bool is_recovered = false;
    sink->size += line->payload.size;
    if (record.payload.data != NULL) {
        is_recovered = (has_string(sink, "stage", "deliver") ? resend : parse_again)(sink, &record,
                                                                                     line, error);
    } else if (is_envelope) {
        copy_letter(&sink->dead, line);
    }
    sink->counts.dead += !is_recovered;
    return is_recovered;
}

static bool write_letter(struct sink *base, const struct result *result,
                         const struct jitter *jitter, struct error *error)
{
    (void)jitter;
    struct replay_sink *sink = (struct replay_sink *)base;
    const struct record *line = result->record;
    bool stays_dead = !take_letter(sink, line, error);
    if (stays_dead && sink->options.file != NULL) {
        log_warning("%s:%" PRIu64 ": %s", sink->options.file, line->line, error->message);
    } else if (stays_dead && sink->reports) {
        log_warning("%s, partition %" PRId64 ", offset %" PRId64 ": %s", sink->dead.topic,
                    line->origin.partition, line->origin.offset, error->message);
    }
    base->is_full = sink->size >= BUFFER_BYTES;
    return had_memory(!sink->dead.lines.failed, error);
}

static bool send_records(struct replay_sink *sink, struct topic_buffer *topic, struct error *error)
{
    struct record_buffer *records = &topic->records;
    struct refusal refusal;
    records->lines.failed |= topic->letters.lines.failed;
    if (!writer_send(sink->writer, &records, 1, error)) {
        return false;
    }
    for (size_t next = 0; record_buffer_next_refusal(records, &next, &refusal);) {
        struct record letter = record_buffer_at(&topic->letters, refusal.index);
        record_buffer_add(&sink->dead, &letter);
        log_cause("%s", refusal.error.message);
        --*count_for(sink, records);
        sink->counts.dead++;
    }
    return true;
}

static bool send_all(struct replay_sink *sink, struct error *error)
{
    for (struct topic_map_entry *at = sink->topics.newest; at != NULL; at = at->next) {
        if (!send_records(sink, (struct topic_buffer *)at, error)) {
            return false;
        }
    }
    struct record_buffer *dead = &sink->dead;
    if (sink->options.file == NULL && !writer_send(sink->writer, &dead, 1, error)) {
        return false;
    }
    if (dead->refused_count > 0) {
        error_fail(error, "the topic %s refuses a letter that is still dead, so the replay stops",
                   dead->topic);
    }
    return dead->refused_count == 0;
}

static void forget(struct replay_sink *sink)
{
    for (struct topic_map_entry *at = sink->topics.newest; at != NULL; at = at->next) {
        record_buffer_free(&((struct topic_buffer *)at)->records);
        record_buffer_free(&((struct topic_buffer *)at)->letters);
    }
    topic_map_free(&sink->topics);
    record_buffer_free(&sink->dead);
    sink->size = 0;
}

static bool flush(struct sink *base, struct error *error)
{
    struct replay_sink *sink = (struct replay_sink *)base;
    bool is_sent = sink->writer == NULL || send_all(sink, error);
    forget(sink);
    return is_sent;
}

static bool sync_topics(struct sink *base, struct error *error)
{
    return writer_sync(((struct replay_sink *)base)->writer, error);
}

static struct position_owner owner_of(const struct replay_options *options)
{
    return (struct position_owner){OWNER_REPLAY, options->pipeline->name, NULL};
}

static struct source *open_letters(const struct replay_options *options, struct error *error)
{
    if (options->file != NULL) {
        size_t limit = envelope_limit(options->backend->config->max_message_bytes);
        return (struct source *)stream_open(options->file, limit, options->cancellation, error);
    }
    struct source_options errors =
        source_options_make(options->pipeline->errors, owner_of(options), options->cancellation);
    errors.mode = READ_TO_END;
    errors.limit = written_line_limit();
    return source_open(options->backend, errors, error);
}

static bool make_pass(struct replay_options options, bool reports, struct replay_counts *counts,
                      struct error *error)
{
    const struct sink_methods methods = {
        .write = write_letter, .flush = flush, .sync = options.is_dry ? NULL : sync_topics};
    struct replay_sink sink = {
        .base = {.methods = &methods},
        .options = options,
        .writer = options.is_dry ? NULL : writer_open(options.backend, options.cancellation, error),
        .reports = reports,
        .dead = record_buffer_make(options.pipeline->errors)};
    struct input input = {
        .source = options.is_dry || sink.writer != NULL ? open_letters(&options, error) : NULL};
    enum engine_outcome outcome =
        input.source == NULL ? ENGINE_SOURCE_FAILED
                             : engine_run((struct engine_options){&input, 1, &sink.base, NULL,
                                                                  options.cancellation, NULL},
                                          error);
    if (outcome == ENGINE_STOPPED) {
        error_fail(error, "the replay was stopped before its end");
    }
    *counts = sink.counts;
    source_close(input.source);
    writer_close(sink.writer);
    forget(&sink);
    envelope_reader_free(&sink.envelopes);
    tape_free(&sink.tape);
    return outcome == ENGINE_ENDED;
}

bool replay(struct replay_options options, struct replay_counts *counts, struct error *error)
{
    if (options.file != NULL || options.is_dry) {
        return make_pass(options, true, counts, error);
    }
    /* Letters that stay dead are written again beyond the position. Looking first spares the topic
     * those copies when there is nothing to recover. */
    struct replay_options look = options;
    struct position_owner owner = owner_of(&options);
    int claim = -1;
    look.is_dry = true;
    bool is_done = backend_claim(options.backend, &owner, &claim, error) == CLAIM_GRANTED &&
                   make_pass(look, true, counts, error);
    if (is_done && counts->appended + counts->resent > 0) {
        is_done = make_pass(options, false, counts, error);
    }
    claim_release(claim);
    return is_done;
}
