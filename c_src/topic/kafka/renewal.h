/* Kafka keeps the offsets of a group that has members. Those of subscriptions and of `replay` have
 * none, and go some days after they were last stored. So a subscription stores its own again from
 * time to time, and a run does that for its pipeline's replay. A failure is left to the next time.
 */
#pragma once

#include "topic/kafka/consumer.h"

/* As source_renew. */
void renewal_tick(struct consumer *consumer);

/* For a source that is about to close. */
void renewal_finish(struct consumer *consumer);
