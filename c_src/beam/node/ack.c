/* `{:ack, receipt}` */
#include "beam/node/receipt.h"
#include "beam/node/topic_client.h"
#include "topic/backend.h"

#include <stdlib.h>

static bool find_subject(const struct config *config, struct text arguments,
                         struct subject *subject, struct error *error)
{
    struct receipt receipt;
    if (!receipt_read(config, arguments, &receipt, error)) {
        return false;
    }
    *subject = (struct subject){.pipeline = receipt.pipeline, .group = receipt.group};
    return true;
}

static bool open_positions(struct topic_client *topic_client, struct error *error)
{
    const struct subject *subject = &topic_client->subject;
    if (topic_client->reader == NULL) {
        topic_client->reader =
            reader_open(&(struct reading){.config = topic_client->config,
                                          .topic = subject->pipeline->input,
                                          .owner = {OWNER_GROUP, subject->pipeline->name,
                                                    subject->group.string},
                                          .reach = REACH_NONE,
                                          .partition = ALL_PARTITIONS,
                                          .cancellation = &topic_client->cancellation},
                        error);
    }
    return topic_client->reader != NULL;
}

static bool perform(struct topic_client *topic_client, struct text arguments, struct error *error)
{
    struct receipt receipt;
    if (!receipt_read(topic_client->config, arguments, &receipt, error)) {
        return false;
    }
    struct error failure;
    struct cursor *cursors = calloc(receipt.count + 1, sizeof *cursors);
    for (size_t i = 0; cursors != NULL && i < receipt.count; i++) {
        cursors[i] = receipt_cursor(&receipt, i);
    }
    bool is_stored = allocated(cursors, &failure) && open_positions(topic_client, &failure) &&
                     reader_store(topic_client->reader, cursors, receipt.count, &failure);
    free(cursors);
    return is_stored || topic_client_fail(topic_client, &failure, error);
}

const struct request_type ack_request_type = {find_subject, perform};
