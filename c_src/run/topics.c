#include "run/topics.h"

#include "files/files.h"
#include "kafka/kafka.h"

struct reader *reader_open(const struct reading *reading, struct problem *problem)
{
    return (reading->config->uses_kafka ? kafka_reader_open : file_reader_open)(reading, problem);
}

struct writer *writer_open(const struct config *config, struct patience *patience,
                           struct problem *problem)
{
    return (config->uses_kafka ? kafka_writer_open : file_writer_open)(config, patience, problem);
}

bool topics_check(const struct config *config, struct problem *problem)
{
    return !config->uses_kafka || kafka_check(config, problem);
}
