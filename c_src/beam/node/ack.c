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

static bool open_positions(struct clerk *clerk, struct error *error)
{
    const struct subject *subject = &clerk->subject;
    if (clerk->reader == NULL) {
        clerk->reader =
            reader_open(&(struct reading){.config = clerk->config,
                                          .topic = subject->pipeline->input,
                                          .keeper = {KEEPER_GROUP, subject->pipeline->name,
                                                     subject->group.string},
                                          .reach = REACH_NONE,
                                          .partition = ALL_PARTITIONS,
                                          .patience = &clerk->patience},
                        error);
    }
    return clerk->reader != NULL;
}

static bool perform(struct clerk *clerk, struct text arguments, struct error *error)
{
    struct receipt receipt;
    if (!receipt_read(clerk->config, arguments, &receipt, error)) {
        return false;
    }
    struct error failure;
    struct cursor *cursors = calloc(receipt.count + 1, sizeof *cursors);
    for (size_t i = 0; cursors != NULL && i < receipt.count; i++) {
        cursors[i] = receipt_cursor(&receipt, i);
    }
    bool is_stored = allocated(cursors, &failure) && open_positions(clerk, &failure) &&
                     reader_store(clerk->reader, cursors, receipt.count, &failure);
    free(cursors);
    return is_stored || clerk_fail(clerk, &failure, error);
}

const struct errand ack_errand = {find_subject, perform};
