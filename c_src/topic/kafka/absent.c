/* Stands in for the rest of this folder in a build without librdkafka. */
#include "topic/kafka/backend.h"

bool kafka_check(const struct config *config, struct problem *problem)
{
    problem_set(problem,
                "%s has a [loadnorm.kafka] section, but this loadnorm was built without "
                "librdkafka; install 2.0 or later (Debian package librdkafka-dev) and build again",
                config->file);
    return false;
}

struct reader *kafka_reader_open(const struct reading *reading, struct problem *problem)
{
    (void)kafka_check(reading->config, problem);
    return NULL;
}

struct writer *kafka_writer_open(const struct config *config, struct patience *patience,
                                 struct problem *problem)
{
    (void)patience;
    (void)kafka_check(config, problem);
    return NULL;
}
