#include "pipeline/replay_sink.h"

#include "os/log.h"
#include "schema/wrapping.h"
#include "topic/lines.h"
#include "topic/recognize.h"

/* Records for one topic, and the letter of each in case it is refused. */
struct lane {
    struct topic_map_entry entry;
    struct record_buffer records;
    struct record_buffer letters;
};

struct revival revival_make(const struct config *config, const struct pipeline *pipeline,
                            bool reads_errors)
{
    return (struct revival){.config = config,
                            .pipeline = pipeline,
                            .reads_errors = reads_errors,
                            .dead = {.topic = pipeline->errors}};
}

/* The value of one of the letter's keys, or NULL. */
static const struct token *find_value(const struct revival *revival, const char *name)
{
    const struct tape *tape = &revival->envelopes.tape;
    const struct token *key = tape_find_key(tape, tape->tokens, text_of(name));
    return key != NULL ? key + 1 : NULL;
}

static bool has_string(const struct revival *revival, const char *name, const char *string)
{
    const struct token *value = find_value(revival, name);
    return value != NULL && value->kind == TOKEN_STRING &&
           text_is(token_text(&revival->envelopes.tape, value), string);
}

/* Letters from an input that no pipeline has any more are ours, or nobody would replay them. */
static bool is_anothers(const struct revival *revival, struct text topic)
{
    const struct config *config = revival->config;
    for (const struct pipeline *other = config->pipelines;
         other < config->pipelines + config->pipeline_count; other++) {
        if (other != revival->pipeline && other->normalizer != NULL &&
            text_is(topic, other->input) && strcmp(other->errors, revival->pipeline->errors) == 0) {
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

static void note_time(struct revival_counts *counts, int64_t timestamp)
{
    if (!counts->has_oldest || timestamp < counts->oldest) {
        counts->has_oldest = true;
        counts->oldest = timestamp;
    }
}

static uint64_t *count_for(struct revival *revival, const struct record_buffer *records)
{
    bool is_input = !records->is_routed && strcmp(records->topic, revival->pipeline->input) == 0;
    return is_input ? &revival->counts.appended : &revival->counts.resent;
}

static bool is_own_topic(const struct pipeline *pipeline, const char *topic)
{
    return strcmp(topic, pipeline->output) == 0 || strcmp(topic, pipeline->jitter) == 0;
}

static void add_record(struct revival *revival, const char *topic, const struct record *record,
                       const struct record *line)
{
    const struct pipeline *pipeline = revival->pipeline;
    bool is_input = strcmp(topic, pipeline->input) == 0;
    struct error unused;
    struct lane *lane = topic_map_find(&revival->lanes, topic, sizeof *lane, &unused);
    if (lane == NULL) {
        revival->dead.lines.failed = true;
        return;
    }
    struct record_buffer *records = &lane->records;
    records->topic = lane->entry.topic;
    records->is_routed = !is_input && !is_own_topic(pipeline, topic);
    if (revival->config->uses_kafka) {
        record_buffer_add(records, record);
    } else if (is_input && pipeline->input_format == INPUT_ENVELOPE) {
        write_envelope_line(&records->lines, record);
        record_buffer_close(records, record);
    } else {
        /* A line of a file has no place for a schema registry's header. */
        struct record bare = *record;
        bare.payload = text_after(record->payload, registry_header_size(record->payload));
        record_buffer_add_as_line(records, &bare);
    }
    copy_letter(&lane->letters, line);
    ++*count_for(revival, records);
}

/* A letter may have been edited, so it gets no further than a rule could. */
static bool find_destination(const struct revival *revival, char topic[TOPIC_NAME_SIZE])
{
    const struct pipeline *pipeline = revival->pipeline;
    const struct token *value = find_value(revival, "destination");
    return value != NULL && value->kind == TOKEN_STRING &&
           topic_name_copy(topic, token_text(&revival->envelopes.tape, value)) &&
           (is_own_topic(pipeline, topic) ||
            (pipeline->router != NULL &&
             config_check_destination(revival->config, pipeline->router, topic) == NULL));
}

static bool resend(struct revival *revival, const struct record *record, const struct record *line,
                   struct error *error)
{
    char topic[TOPIC_NAME_SIZE];
    struct recognized found;
    if (!find_destination(revival, topic)) {
        error_set(error, ERROR_INVALID_VALUE, NO_OFFSET,
                  "Expected a destination that the pipeline may write, found another.");
        copy_letter(&revival->dead, line);
        return false;
    }
    if (recognize_line(record->payload, &found) && found.has_timestamp) {
        note_time(&revival->counts, found.timestamp);
    }
    add_record(revival, topic, record, line);
    return true;
}

static bool parse_again(struct revival *revival, const struct record *record,
                        const struct record *line, struct error *error)
{
    struct message message;
    if (normalize_payload(revival->pipeline->normalizer, &revival->tape, record->payload, &message,
                          error)) {
        if (message.has_timestamp) {
            note_time(&revival->counts, message.timestamp);
        }
        add_record(revival, revival->pipeline->input, record, line);
        return true;
    }
    write_dead_letter(&revival->dead.lines, record, error, (struct attempt){.is_replay = true});
    record_buffer_close(&revival->dead, line);
    return false;
}

/* False for what is no envelope. A letter with no payload is one, with an error. */
static bool open_letter(struct revival *revival, const struct record *line, struct record *record,
                        struct error *error)
{
    *record = (struct record){0};
    if (line->payload.data == NULL) {
        error_set(error, ERROR_TOO_LARGE, NO_OFFSET,
                  "Expected a dead letter, found one too large.");
        return false;
    }
    if (!envelope_read(&revival->envelopes, line->payload, record, error)) {
        return record->origin.topic.data != NULL;
    }
    if (record->origin.topic.data == NULL) {
        record->origin.topic = text_of(revival->pipeline->input);
    }
    error_set(error, ERROR_MISSING_FIELD, NO_OFFSET, "Expected a payload, found null.");
    return true;
}

bool revival_take(struct revival *revival, const struct record *line, struct error *error)
{
    struct record record;
    bool is_envelope = open_letter(revival, line, &record, error);
    if (error->code == ERROR_UNAVAILABLE) {
        revival->dead.lines.failed = true;
        return true;
    }
    if (revival->reads_errors && (!is_envelope || find_value(revival, "error") == NULL ||
                                  is_anothers(revival, record.origin.topic))) {
        revival->counts.foreign++;
        return true;
    }
    bool is_revived = false;
    revival->size += line->payload.size;
    if (record.payload.data != NULL) {
        is_revived = (has_string(revival, "stage", "deliver") ? resend : parse_again)(
            revival, &record, line, error);
    } else if (is_envelope) {
        copy_letter(&revival->dead, line);
    }
    revival->counts.dead += !is_revived;
    return is_revived;
}

static bool send_lane(struct revival *revival, struct lane *lane, struct writer *writer,
                      struct error *error)
{
    static struct rate_limit rate_limit;
    lane->records.lines.failed |= lane->letters.lines.failed;
    if (!writer_send(writer, &lane->records, error)) {
        return false;
    }
    for (size_t i = 0; i < lane->records.count; i++) {
        struct record letter;
        struct error rejection;
        if (lane->records.items[i].refusal == NULL) {
            continue;
        }
        if (!had_memory(record_buffer_unpack(&lane->letters, i, &letter), error)) {
            return false;
        }
        record_buffer_add(&revival->dead, &letter);
        record_buffer_explain(&lane->records, i, &rejection);
        log_limited(&rate_limit, "%s", rejection.message);
        --*count_for(revival, &lane->records);
        revival->counts.dead++;
    }
    return true;
}

static bool send_all(struct revival *revival, struct writer *writer, struct error *error)
{
    for (struct topic_map_entry *at = revival->lanes.newest; at != NULL; at = at->next) {
        if (!send_lane(revival, (struct lane *)at, writer, error)) {
            return false;
        }
    }
    if (revival->reads_errors && !writer_send(writer, &revival->dead, error)) {
        return false;
    }
    if (revival->dead.refused_count > 0) {
        error_fail(error, "the topic %s refuses a letter that is still dead, so the replay stops",
                   revival->dead.topic);
        return false;
    }
    return writer_sync(writer, error);
}

static void forget(struct revival *revival)
{
    for (struct topic_map_entry *at = revival->lanes.newest; at != NULL; at = at->next) {
        record_buffer_free(&((struct lane *)at)->records);
        record_buffer_free(&((struct lane *)at)->letters);
    }
    topic_map_free(&revival->lanes);
    record_buffer_free(&revival->dead);
    revival->size = 0;
}

bool revival_send(struct revival *revival, struct writer *writer, struct error *error)
{
    if (!had_memory(!revival->dead.lines.failed, error)) {
        return false;
    }
    bool is_sent = writer == NULL || send_all(revival, writer, error);
    forget(revival);
    return is_sent;
}

void revival_free(struct revival *revival)
{
    forget(revival);
    envelope_reader_free(&revival->envelopes);
    tape_free(&revival->tape);
}
