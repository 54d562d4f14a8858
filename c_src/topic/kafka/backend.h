/* The back end that keeps topics on Kafka. */
#pragma once

#include "topic/source.h"
#include "topic/writer.h"

/* Whether [loadnorm.kafka] is fit for use. Connects to nothing. */
bool kafka_check(const struct config *config, struct error *error);

struct reader *kafka_reader_open(const struct reading *reading, struct error *error);

struct writer *kafka_writer_open(const struct config *config, struct cancellation *cancellation,
                                 struct error *error);
