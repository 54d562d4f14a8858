/* Creates the topics whose shape matters to us, before a broker can create them in its own way. */
#pragma once

#include "topic/kafka/client.h"

struct topic_plan {
    const struct config *config;
    const char *topic;
    size_t partition_count; /* 0 leaves a topic that is not a router's to the broker */
    /* Refuse a control topic whose settings would lose rules. Sources do not, so that the rules can
     * still be listed. */
    bool checks_settings;
};

/* Creates the topic if it is missing, and waits for a broker as `client` would. Brokers may deny
 * admin requests or lack them. That is logged, and is an error only if it leaves a router without
 * its control topic. */
bool admin_prepare(const struct client *client, struct topic_plan plan, struct error *error);
