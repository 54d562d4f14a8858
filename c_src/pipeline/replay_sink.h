/* What a replay does with each dead letter. */
#pragma once

#include "engine/decoder.h"
#include "topic/topic_map.h"
#include "topic/writer.h"

struct revival_counts {
    uint64_t appended; /* to the input */
    uint64_t resent;   /* to the topic that had refused them */
    uint64_t dead;
    uint64_t foreign; /* lines that are no dead letters of this pipeline */
    bool has_oldest;
    int64_t oldest; /* the lowest timestamp of those appended and resent */
};

struct revival {
    const struct config *config;
    const struct pipeline *pipeline;
    /* Letters come from the errors topic, which others may share and which gets back the dead. */
    bool reads_errors;
    struct envelope_reader envelopes;
    struct tape tape;
    struct topic_map lanes;
    size_t size; /* about that of all it holds */
    struct record_buffer dead;
    struct revival_counts counts;
};

struct revival revival_make(const struct config *config, const struct pipeline *pipeline,
                            bool reads_errors);

/* `line` is the letter as a record of the topic or file that it is in. False, with the error, for
 * one that stays dead. */
bool revival_take(struct revival *revival, const struct record *line, struct error *error);

/* Sends what was taken and makes it durable. With no writer, only forgets it. */
bool revival_send(struct revival *revival, struct writer *writer, struct error *error);

void revival_free(struct revival *revival);
