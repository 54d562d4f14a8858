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
                  group_id_of(&consumer->base.reading.owner).string, rd_kafka_err2str(outcome));
    }
}

/* An errors topic that is missing, or that we may only write, has no position to lose. */
static void renew_replay(const struct reading *run)
{
    struct error rejection;
    struct error error;
    struct cancellation cancellation = {.stop = run->cancellation->stop,
                                        .deadline_ms = clock_monotonic_ms() + OPEN_TIMEOUT_MS};
    const struct pipeline *pipeline =
        config_find_pipeline(run->config, text_of(run->owner.pipeline), &rejection);
    struct reader *reader =
        kafka_reader_open(&(struct reading){.config = run->config,
                                            .topic = pipeline->errors,
                                            .owner = {OWNER_REPLAY, pipeline->name, NULL},
                                            .reach = REACH_NONE,
                                            .partition = ALL_PARTITIONS,
                                            .cancellation = &cancellation},
                          &error);
    if (reader != NULL) {
        renew_own((struct consumer *)reader);
    }
    reader_close(reader);
}

void renewal_tick(struct consumer *consumer)
{
    const struct reading *reading = &consumer->base.reading;
    if (clock_monotonic_ms() < consumer->renewal_due_ms) {
        return;
    }
    if (reading->owner.kind == OWNER_GROUP) {
        renew_own(consumer);
    } else if (reading->owner.kind == OWNER_RUN) {
        renew_replay(reading);
    }
    consumer->renewal_due_ms = clock_monotonic_ms() + consumer->client.refresh_ms;
}

/* Aborted transactions come in no batch, so no acknowledgement moves the position past them. */
void renewal_finish(struct consumer *consumer)
{
    const struct reader *reader = &consumer->base;
    bool has_gap = false;
    for (size_t i = 0; reader->is_assigned && i < reader->cursor_count; i++) {
        has_gap |= consumer->gap_starts[i] < reader->cursors[i].next.offset;
    }
    if (has_gap && reader->reading.owner.kind == OWNER_GROUP &&
        reader->reading.reach != REACH_NONE && !reader->reading.cancellation->is_waiting) {
        renew_own(consumer);
    }
}
