/* Keeps the node's name registered with epmd, which ei does only once. */
#pragma once

#include "beam/node/identity.h"

struct registration {
    const struct identity *identity;
    uint16_t port;
    int fd; /* open for as long as the name is registered, else -1 */
    int64_t lost_at_ms;
    int64_t tried_at_ms;
};

/* Registers, first starting an epmd if none runs. */
bool epmd_register(struct registration *registration, struct error *error);

/* Call when `fd` is readable. */
void epmd_notice(struct registration *registration);

/* Call about once a second. Registers again after epmd was lost. */
void epmd_maintain(struct registration *registration);

void epmd_unregister(struct registration *registration);
