#include "pipeline/output_buffer.h"

#include "topic/lines.h"
#include "topic/recognize.h"

#include <inttypes.h>

/* The memory for more destinations than this is given back after each batch. */
enum {
    KEPT_DESTINATIONS = 16
};

struct routed {
    struct roster_entry entry;
    struct parcels parcels;
};

struct outbox outbox_make(const struct pipeline *pipeline)
{
    return (struct outbox){.pipeline = pipeline,
                           .results = {.topic = pipeline->output},
                           .jitter = {.topic = pipeline->jitter},
                           .letters = {.topic = pipeline->errors},
                           .short_letters = {.topic = pipeline->errors}};
}

void outbox_add_result(struct outbox *outbox, const struct step *step,
                       const struct verdict *verdict)
{
    write_result_line(&outbox->results.lines, &step->examiner.tape, &verdict->message,
                      outbox->results.topic, &verdict->record.origin);
    parcels_close(&outbox->results, &verdict->record);
}

void outbox_add_jitter(struct outbox *outbox, const struct verdict *verdict)
{
    write_jitter_line(&outbox->jitter.lines, &verdict->record, &verdict->jitter);
    parcels_close(&outbox->jitter, &verdict->record);
}

void outbox_add_letter(struct outbox *outbox, const struct verdict *verdict)
{
    write_dead_letter(&outbox->letters.lines, &verdict->record, &verdict->error,
                      (struct attempt){0});
    parcels_close(&outbox->letters, &verdict->record);
}

struct parcels *outbox_parcels_for(struct outbox *outbox, const char *destination,
                                   struct error *error)
{
    struct routed *routed = roster_find(&outbox->routed, destination, sizeof *routed, error);
    if (routed == NULL) {
        return NULL;
    }
    routed->parcels.topic = routed->entry.topic;
    routed->parcels.is_routed = true;
    return &routed->parcels;
}

static void free_routed(struct outbox *outbox)
{
    for (struct roster_entry *at = outbox->routed.newest; at != NULL; at = at->next) {
        parcels_free(&((struct routed *)at)->parcels);
    }
    roster_free(&outbox->routed);
}

/* A record that a topic has refused, and why. */
struct refusal {
    const char *topic;
    struct record record;
    struct error error;
};

typedef bool refusal_handler(struct outbox *, struct refusal *, struct error *);

static bool send_parcels(struct outbox *outbox, struct writer *writer, struct parcels *parcels,
                         refusal_handler *handle, struct error *error)
{
    if (!writer_send(writer, parcels, error)) {
        return false;
    }
    for (size_t i = 0; parcels->refused_count > 0 && i < parcels->count; i++) {
        if (parcels->items[i].refusal == NULL) {
            continue;
        }
        struct refusal refusal = {.topic = parcels->topic};
        if (!had_memory(parcels_unpack(parcels, i, &refusal.record), error)) {
            return false;
        }
        refusal.record.origin.topic = text_of(outbox->pipeline->input);
        parcels_explain(parcels, i, &refusal.error);
        if (!handle(outbox, &refusal, error)) {
            return false;
        }
    }
    return true;
}

static bool make_letter(struct outbox *outbox, struct refusal *refusal, struct error *error)
{
    (void)error;
    const struct origin *origin = &refusal->record.origin;
    log_rationed(&outbox->refusal_log,
                 "%s: a dead letter for partition %" PRId64 ", offset %" PRId64 ": %s",
                 outbox->pipeline->name, origin->partition, origin->offset, refusal->error.message);
    write_dead_letter(&outbox->letters.lines, &refusal->record, &refusal->error,
                      (struct attempt){.destination = refusal->topic});
    parcels_close(&outbox->letters, &refusal->record);
    return true;
}

static bool give_up(struct outbox *outbox, struct refusal *refusal, struct error *error)
{
    const struct origin *origin = &refusal->record.origin;
    error_fail(error,
               "cannot write the dead letter for %s, partition %" PRId64 ", offset %" PRId64
               ", so the position stays before it: %s",
               outbox->pipeline->input, origin->partition, origin->offset, refusal->error.message);
    return false;
}

static bool shorten(struct outbox *outbox, struct refusal *refusal, struct error *error)
{
    if (refusal->error.code != ERROR_TOO_LARGE) {
        return give_up(outbox, refusal, error);
    }
    shorten_dead_letter(&outbox->short_letters.lines, refusal->record.payload);
    parcels_close(&outbox->short_letters, &(struct record){.origin = refusal->record.origin});
    return true;
}

static bool send_routed(struct outbox *outbox, struct writer *writer, struct tally *tally,
                        struct error *error)
{
    for (struct roster_entry *at = outbox->routed.newest; at != NULL; at = at->next) {
        struct parcels *parcels = &((struct routed *)at)->parcels;
        if (!send_parcels(outbox, writer, parcels, make_letter, error)) {
            return false;
        }
        tally->routed += parcels->count - parcels->refused_count;
        tally->routes_refused += parcels->refused_count;
        parcels_clear(parcels);
    }
    if (outbox->routed.table.count > KEPT_DESTINATIONS) {
        free_routed(outbox);
    }
    outbox->routed_size = 0;
    return true;
}

bool outbox_send(struct outbox *outbox, struct writer *writer, struct tally *tally,
                 struct error *error)
{
    /* Jitter goes first, so that a run which is killed has adjusted nothing without saying so. */
    if (!send_parcels(outbox, writer, &outbox->jitter, make_letter, error) ||
        !send_parcels(outbox, writer, &outbox->results, make_letter, error) ||
        !send_routed(outbox, writer, tally, error) ||
        !send_parcels(outbox, writer, &outbox->letters, shorten, error) ||
        !send_parcels(outbox, writer, &outbox->short_letters, give_up, error)) {
        return false;
    }
    tally->undelivered += outbox->results.refused_count;
    parcels_clear(&outbox->jitter);
    parcels_clear(&outbox->results);
    parcels_clear(&outbox->letters);
    parcels_clear(&outbox->short_letters);
    return true;
}

void outbox_free(struct outbox *outbox)
{
    parcels_free(&outbox->jitter);
    parcels_free(&outbox->results);
    parcels_free(&outbox->letters);
    parcels_free(&outbox->short_letters);
    free_routed(outbox);
}
