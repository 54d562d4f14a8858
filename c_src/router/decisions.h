/* Whether a rule may write its topic depends on the config, which may have changed since the rule
 * was acknowledged. The decision stands: a refused rule stays refused, and an accepted one does not
 * give way to the rule that it replaced.
 *
 * A past decision is a control record whose event the present config contradicts. Its key is the
 * record's offset and its topic. */
#pragma once

#include "router/control.h"

/* Adds to `control->decisions` if the event calls for it. False when memory runs out. */
bool decisions_note_event(struct control *control, struct text event);
