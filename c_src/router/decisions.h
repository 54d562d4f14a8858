/* Whether a rule may write its topic depends on the config, which may have changed since the rule
 * was answered. The answer stands: a refused rule does not come alive, and one that was accepted
 * keeps the place of the rule that it replaced.
 *
 * A past decision is a control record whose answer the present config contradicts. Its key is the
 * record's offset and its topic. */
#pragma once

#include "router/control.h"

/* Adds to `control->past decisions` if the event calls for it. False when memory runs out. */
bool decisions_note_event(struct control *control, struct text event);
