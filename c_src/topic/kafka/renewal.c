#include "topic/kafka/renewal.h"

#include "base/clock.h"
#include "os/log.h"
#include "topic/kafka/backend.h"

enum {
    OPEN_TIMEOUT_MS = 2000
};

static void renew_own(struct consumer *consumer)
{
    rd_kafka_resp_err_t outcome =
        offsets_renew(&consumer->client, &consumer->base, consumer->gap_starts);
    if (outcome != RD_KAFKA_RESP_ERR_NO_ERROR) {
        log_cause("cannot renew the position of the consumer group %s: %s",
                  group_id_of(&consumer->base.options.owner).string, rd_kafka_err2str(outcome));
    }
}

/* An errors topic that is missing, or that we may only write, has no position to lose. */
static void renew_replay(const struct source_options *run)
{
    struct error error;
    struct cancellation cancellation = cancellation_make(OPEN_TIMEOUT_MS);
    cancellation.parent = run->cancellation;
    const struct pipeline *pipeline =
        config_find_pipeline(run->config, text_of(run->owner.pipeline), &error);
    struct source_options options = source_options_make(
        pipeline->errors, (struct position_owner){OWNER_REPLAY, pipeline->name, NULL},
        &cancellation);
    options.config = run->config;
    options.mode = READ_POSITIONS;
    struct source *source = kafka_source_open(NULL, &options, &error);
    if (source != NULL) {
        renew_own((struct consumer *)source);
    }
    source_close(source);
}

void renewal_tick(struct consumer *consumer)
{
    const struct source_options *options = &consumer->base.options;
    if (clock_monotonic_ms() < consumer->renewal_due_ms) {
        return;
    }
    if (options->owner.kind == OWNER_GROUP) {
        renew_own(consumer);
    } else if (options->owner.kind == OWNER_RUN) {
        renew_replay(options);
    }
    consumer->renewal_due_ms = clock_monotonic_ms() + consumer->client.refresh_ms;
}

/* Aborted transactions come in no batch, so no acknowledgement moves the position past them. */
void renewal_finish(struct consumer *consumer)
{
    const struct source *source = &consumer->base;
    bool has_gap = false;
    for (size_t i = 0; source->is_assigned && i < source->partition_count; i++) {
        has_gap |= consumer->gap_starts[i] < source->partitions[i].read.value;
    }
    if (has_gap && source->options.owner.kind == OWNER_GROUP &&
        source->options.mode != READ_POSITIONS && !source->options.cancellation->is_waiting) {
        renew_own(consumer);
    }
}
