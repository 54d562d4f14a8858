/* Stands in for the rest of this folder in a build without librdkafka. */
#include "topic/kafka/backend.h"

bool kafka_check(const struct config *config, struct error *error)
{
    error_fail(error,
               "%s has a [loadnorm.kafka] section, but this loadnorm was built without "
               "librdkafka; install 2.0 or later (Debian package librdkafka-dev) and build again",
               config->file);
    return false;
}

struct reader *kafka_reader_open(const struct reading *reading, struct error *error)
{
    (void)kafka_check(reading->config, error);
    return NULL;
}

struct writer *kafka_writer_open(const struct config *config, struct cancellation *cancellation,
                                 struct error *error)
{
    (void)cancellation;
    (void)kafka_check(config, error);
    return NULL;
}
