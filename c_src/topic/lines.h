/* The JSON lines that we write: results, envelopes, jitter records and dead letters. Each ends in a
 * newline. recognize.c relies on the order of their keys. */
#pragma once

#include "base/buf.h"
#include "engine/time_policy.h"

/* `from` is a topic's name or NULL, and `origin` may be NULL. */
void write_result_line(struct buf *out, const struct tape *tape, const struct message *message,
                       const char *from, const struct origin *origin);

void write_envelope_line(struct buf *out, const struct record *record);

void write_jitter_line(struct buf *out, const struct record *record, const struct jitter *jitter);

/* What was being done with a record when it failed. `{0}` is its first parsing. */
struct attempt {
    const char *destination; /* the topic that refused it, or NULL */
    bool is_replay;
};

#define REPLAYED_ENDING ",\"replayed\":true}"

/* An envelope with the error. When the payload is NULL, as for a record too large to hold, the
 * letter has only the origin. */
void write_dead_letter(struct buf *out, const struct record *record, const struct error *error,
                       struct attempt attempt);

/* For other lines: an origin without its braces, and a comma with the member "error". */
void write_origin_fields(struct buf *out, const struct origin *origin);
void write_error_member(struct buf *out, const struct error *error);
