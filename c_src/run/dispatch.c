#include "run/dispatch.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "pipeline/lines.h"

static void add_activity(struct dispatcher *d, struct parcels *parcels, const struct route *route,
                         struct record source)
{
    const struct text header[] = {text_of("receiverTag"), route_tag(route)};
    source.headers = header;
    source.header_text_count = COUNT_OF(header);
    activity_write(&parcels->lines, &d->activity, route, clock_epoch_ms());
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

/* Subscriptions come sorted by their destination, which gets the event once. */
static bool is_repeat(const struct route *previous, const struct route *route)
{
    return previous != NULL && !route_is_group(previous) &&
           strcmp(previous->destination, route->destination) == 0;
}

static bool send_matches(struct dispatcher *d, const struct evidence *evidence, struct tally *tally,
                         struct problem *problem)
{
    const struct pointers *matches = &d->matcher.matches;
    tally->unmatched += matches->count == 0;
    for (size_t i = 0; i < matches->count; i++) {
        const struct route *route = matches->items[i];
        if (is_repeat(i > 0 ? matches->items[i - 1] : NULL, route)) {
            continue;
        }
        struct parcels *parcels = outbox_parcels_for(d->outbox, route->destination, problem);
        if (parcels == NULL) {
            return false;
        }
        size_t size = parcels_size(parcels);
        if (!route_is_group(route)) {
            add_forward(d->book->control.config, parcels, *evidence->record);
        } else {
            if (i == 0) {
                activity_prepare(&d->activity, evidence);
            }
            add_activity(d, parcels, route, *evidence->record);
        }
        d->outbox->routed_size += parcels_size(parcels) - size + 1;
        if (!d->make_room(d->context, problem)) {
            return false;
        }
    }
    return true;
}

bool dispatcher_check(const struct dispatcher *d, struct problem *problem)
{
    if (d->book != NULL && d->book->is_broken) {
        problem_set(problem, "its router %s has stopped", d->book->control.router->name);
        return false;
    }
    return true;
}

bool dispatch(struct dispatcher *d, struct step *step, const struct record *record,
              struct problem *problem)
{
    struct evidence evidence = {.tape = &step->examiner.tape,
                                .record = record,
                                .service = text_of(step->pipeline->service),
                                .topic = record->origin.topic};
    rulebook_hold(d->book);
    bool is_done = dispatcher_check(d, problem) &&
                   had_memory(matcher_run(&d->matcher, &d->book->rules, &evidence), problem) &&
                   send_matches(d, &evidence, &step->tally, problem);
    rulebook_release(d->book);
    return is_done;
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    matcher_free(&dispatcher->matcher);
    activity_free(&dispatcher->activity);
}
