#include "run/revival.h"

#include "pipeline/lines.h"
#include "pipeline/recognize.h"
#include "service/log.h"

struct revival revival_make(const struct config *config, const struct pipeline *pipeline,
                            bool reads_errors)
{
    return (struct revival){.config = config,
                            .pipeline = pipeline,
                            .reads_errors = reads_errors,
                            .lanes = {[LANE_INPUT] = {.records = {.topic = pipeline->input}},
                                      [LANE_OUTPUT] = {.records = {.topic = pipeline->output}},
                                      [LANE_JITTER] = {.records = {.topic = pipeline->jitter}}},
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
static void copy_letter(struct parcels *parcels, const struct record *line)
{
    struct text letter = text_trim(line->payload);
    if (text_ends_with(letter, "\"}")) {
        buf_append(&parcels->lines, (struct text){letter.data, letter.size - strlen("}")});
        letter = text_of(REPLAYED_ENDING);
    }
    buf_append(&parcels->lines, letter);
    buf_append_byte(&parcels->lines, '\n');
    parcels_close(parcels, line);
}

static void note_time(struct revival_counts *counts, int64_t timestamp)
{
    if (!counts->has_oldest || timestamp < counts->oldest) {
        counts->has_oldest = true;
        counts->oldest = timestamp;
    }
}

/* In valid JSON a line break is white space. */
static void add_as_line(struct parcels *parcels, const struct record *record)
{
    size_t start = parcels->lines.size;
    parcels_add(parcels, record);
    for (size_t i = start; !parcels->lines.failed && i < parcels->lines.size - 1; i++) {
        if (parcels->lines.data[i] == '\n') {
            parcels->lines.data[i] = ' ';
        }
    }
}

static void add_record(struct revival *revival, size_t lane, struct record record,
                       const struct record *line)
{
    struct parcels *records = &revival->lanes[lane].records;
    if (revival->config->uses_kafka) {
        parcels_add(records, &record);
    } else if (lane == LANE_INPUT && revival->pipeline->input_format == INPUT_ENVELOPE) {
        write_envelope_line(&records->lines, &record);
        parcels_close(records, &record);
    } else {
        add_as_line(records, &record);
    }
    copy_letter(&revival->lanes[lane].letters, line);
    ++*(lane == LANE_INPUT ? &revival->counts.appended : &revival->counts.resent);
}

static bool resend(struct revival *revival, const struct record *record, const struct record *line,
                   struct error *error)
{
    for (size_t lane = LANE_OUTPUT; lane < LANE_COUNT; lane++) {
        if (has_string(revival, "destination", revival->lanes[lane].records.topic)) {
            struct recognized found;
            if (recognize_line(record->payload, &found) && found.has_timestamp) {
                note_time(&revival->counts, found.timestamp);
            }
            add_record(revival, lane, *record, line);
            return true;
        }
    }
    error_set(error, ERROR_INVALID_VALUE, NO_OFFSET,
              "Expected the destination to be %s or %s, found another.", revival->pipeline->output,
              revival->pipeline->jitter);
    copy_letter(&revival->dead, line);
    return false;
}

static bool parse_again(struct revival *revival, const struct record *record,
                        const struct record *line, struct error *error)
{
    struct message message;
    if (normalize(revival->pipeline->normalizer, &revival->tape, record->payload, &message,
                  error)) {
        if (message.has_timestamp) {
            note_time(&revival->counts, message.timestamp);
        }
        add_record(revival, LANE_INPUT, *record, line);
        return true;
    }
    write_dead_letter(&revival->dead.lines, record, error, (struct attempt){.is_replay = true});
    parcels_close(&revival->dead, line);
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
    if (record.payload.data != NULL) {
        is_revived = (has_string(revival, "stage", "deliver") ? resend : parse_again)(
            revival, &record, line, error);
    } else if (is_envelope) {
        copy_letter(&revival->dead, line);
    }
    revival->counts.dead += !is_revived;
    return is_revived;
}

size_t revival_size(const struct revival *revival)
{
    size_t size = parcels_size(&revival->dead);
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        size += parcels_size(&revival->lanes[lane].letters);
    }
    return size;
}

static bool send_lane(struct revival *revival, size_t index, struct writer *writer,
                      struct problem *problem)
{
    static struct ration ration;
    struct lane *lane = &revival->lanes[index];
    lane->records.lines.failed |= lane->letters.lines.failed;
    if (!writer_send(writer, &lane->records, problem)) {
        return false;
    }
    for (size_t i = 0; i < lane->records.count; i++) {
        struct record letter;
        struct error error;
        if (lane->records.items[i].refusal == NULL) {
            continue;
        }
        if (!parcels_unpack(&lane->letters, i, &letter)) {
            problem_out_of_memory(problem);
            return false;
        }
        parcels_add(&revival->dead, &letter);
        parcels_explain(&lane->records, i, &error);
        log_rationed(&ration, "%s", error.message);
        --*(index == LANE_INPUT ? &revival->counts.appended : &revival->counts.resent);
        revival->counts.dead++;
    }
    return true;
}

static bool send_all(struct revival *revival, struct writer *writer, struct problem *problem)
{
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        if (!send_lane(revival, lane, writer, problem)) {
            return false;
        }
    }
    if (revival->reads_errors && !writer_send(writer, &revival->dead, problem)) {
        return false;
    }
    if (revival->dead.refused_count > 0) {
        problem_set(problem,
                    "the topic %s refuses a letter that is still dead, so the replay stops",
                    revival->dead.topic);
        return false;
    }
    return writer_sync(writer, problem);
}

static void for_all_parcels(struct revival *revival, void (*apply)(struct parcels *))
{
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        apply(&revival->lanes[lane].records);
        apply(&revival->lanes[lane].letters);
    }
    apply(&revival->dead);
}

bool revival_send(struct revival *revival, struct writer *writer, struct problem *problem)
{
    if (revival->dead.lines.failed) {
        problem_out_of_memory(problem);
        return false;
    }
    bool is_sent = writer == NULL || send_all(revival, writer, problem);
    for_all_parcels(revival, parcels_clear);
    return is_sent;
}

void revival_free(struct revival *revival)
{
    for_all_parcels(revival, parcels_free);
    envelope_reader_free(&revival->envelopes);
    tape_free(&revival->tape);
}
