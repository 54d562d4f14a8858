#include "router/dispatch.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "topic/lines.h"

static void add_activity(struct dispatcher *d, struct record_buffer *buffer,
                         const struct receiver *receiver, struct record source)
{
    const struct text header[] = {text_of("receiverTag"), receiver->tag};
    source.headers = header;
    source.header_text_count = COUNT_OF(header);
    activity_write(&buffer->lines, &d->activity, receiver, clock_epoch_ms());
    record_buffer_close(buffer, &source);
}

static void add_forward(const struct config *config, struct record_buffer *buffer,
                        struct record record)
{
    if (config->uses_kafka) {
        record.has_received_at = false; /* or retention could take an old event at once */
        record_buffer_add(buffer, &record);
    } else {
        write_envelope_line(&buffer->lines, &record);
        record_buffer_close(buffer, &record);
    }
}

static bool send_matches(struct dispatcher *d, const struct match_input *input,
                         struct counters *counters, struct error *error)
{
    struct text rest = buf_text(&d->receivers);
    struct receiver receiver;
    counters->unmatched += rest.size == 0;
    for (bool is_first = true; receivers_next(&rest, &receiver); is_first = false) {
        struct record_buffer *buffer = output_buffer_for(d->output, receiver.destination, error);
        if (buffer == NULL) {
            return false;
        }
        size_t size = record_buffer_size(buffer);
        if (receiver.tag.size == 0) {
            add_forward(d->book->control.config, buffer, *input->record);
        } else {
            if (is_first) {
                activity_prepare(&d->activity, input);
            }
            add_activity(d, buffer, &receiver, *input->record);
        }
        d->output->routed_size += record_buffer_size(buffer) - size + 1;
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
    struct match_input input = {.tape = &step->decoder.tape,
                                .record = record,
                                .service = text_of(step->pipeline->service),
                                .topic = record->origin.topic};
    rule_store_hold(d->book);
    bool is_matched = dispatcher_check(d, error) &&
                      had_memory(matcher_run(&d->matcher, &d->book->rules, &input) &&
                                     receivers_copy(&d->receivers, &d->matcher.matches),
                                 error);
    /* Sending may wait, which must not keep the rules from changing. */
    rule_store_release(d->book);
    return is_matched && send_matches(d, &input, &step->counters, error);
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    matcher_free(&dispatcher->matcher);
    buf_free(&dispatcher->receivers);
    activity_free(&dispatcher->activity);
}
