#include "router/dispatch.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "topic/lines.h"

static void add_activity(struct dispatcher *d, struct parcels *parcels,
                         const struct receiver *receiver, struct record source)
{
    const struct text header[] = {text_of("receiverTag"), receiver->tag};
    source.headers = header;
    source.header_text_count = COUNT_OF(header);
    activity_write(&parcels->lines, &d->activity, receiver, clock_epoch_ms());
    parcels_close(parcels, &source);
}

static void add_forward(const struct config *config, struct parcels *parcels, struct record record)
{
    if (config->uses_kafka) {
        record.has_received_at = false; /* or retention could take an old event at once */
        parcels_add(parcels, &record);
    } else {
        write_envelope_line(&parcels->lines, &record);
        parcels_close(parcels, &record);
    }
}

static bool send_matches(struct dispatcher *d, const struct evidence *evidence, struct tally *tally,
                         struct error *error)
{
    struct text rest = buf_text(&d->receivers);
    struct receiver receiver;
    tally->unmatched += rest.size == 0;
    for (bool is_first = true; receivers_next(&rest, &receiver); is_first = false) {
        struct parcels *parcels = outbox_parcels_for(d->outbox, receiver.destination, error);
        if (parcels == NULL) {
            return false;
        }
        size_t size = parcels_size(parcels);
        if (receiver.tag.size == 0) {
            add_forward(d->book->control.config, parcels, *evidence->record);
        } else {
            if (is_first) {
                activity_prepare(&d->activity, evidence);
            }
            add_activity(d, parcels, &receiver, *evidence->record);
        }
        d->outbox->routed_size += parcels_size(parcels) - size + 1;
        if (!d->make_room(d->context, error)) {
            return false;
        }
    }
    return true;
}

bool dispatcher_check(const struct dispatcher *d, struct error *error)
{
    if (d->book != NULL && d->book->is_broken) {
        error_fail(error, "its router %s has stopped", d->book->control.router->name);
        return false;
    }
    return true;
}

bool dispatch(struct dispatcher *d, struct step *step, const struct record *record,
              struct error *error)
{
    struct evidence evidence = {.tape = &step->examiner.tape,
                                .record = record,
                                .service = text_of(step->pipeline->service),
                                .topic = record->origin.topic};
    rulebook_hold(d->book);
    bool is_matched = dispatcher_check(d, error) &&
                      had_memory(matcher_run(&d->matcher, &d->book->rules, &evidence) &&
                                     receivers_copy(&d->receivers, &d->matcher.matches),
                                 error);
    /* Sending may wait, which must not keep the rules from changing. */
    rulebook_release(d->book);
    return is_matched && send_matches(d, &evidence, &step->tally, error);
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    matcher_free(&dispatcher->matcher);
    buf_free(&dispatcher->receivers);
    activity_free(&dispatcher->activity);
}
