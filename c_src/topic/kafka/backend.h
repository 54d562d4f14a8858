/* The back end that keeps topics on Kafka. */
#pragma once

#include "topic/source.h"
#include "topic/writer.h"

/* Whether [loadnorm.kafka] is fit for use. Connects to nothing. */
bool kafka_check(const struct config *config, struct problem *problem);

struct reader *kafka_reader_open(const struct reading *reading, struct problem *problem);

struct writer *kafka_writer_open(const struct config *config, struct patience *patience,
                                 struct problem *problem);
