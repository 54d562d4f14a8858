/* Who the node is: its name, its address and its cookie. */
#pragma once

#include "base/bounds.h"
#include "config/config.h"

#include <netinet/in.h>

struct identity {
    const char *name;               /* alive@host */
    char alive[MAX_ATOM_BYTES + 1]; /* what epmd knows it by */
    const char *host;
    struct in_addr address;
    char cookie[MAX_ATOM_BYTES + 1];
    /* Differs at each start, so that peers do not take this node for its predecessor. */
    unsigned creation;
};

/* `name` stands in place of the settings' own. Takes LOADNORM_COOKIE out of the environment, so
 * that an epmd started later does not inherit it. */
bool identity_resolve(struct identity *identity, const char *name,
                      const struct node_settings *settings, struct error *error);
