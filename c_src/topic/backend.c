#include "topic/backend.h"

#include "topic/file/backend.h"
#include "topic/kafka/backend.h"

struct reader *reader_open(const struct reading *reading, struct error *error)
{
    return (reading->config->uses_kafka ? kafka_reader_open : file_reader_open)(reading, error);
}

struct writer *writer_open(const struct config *config, struct cancellation *cancellation,
                           struct error *error)
{
    return (config->uses_kafka ? kafka_writer_open : file_writer_open)(config, cancellation, error);
}

bool topics_check(const struct config *config, struct error *error)
{
    return !config->uses_kafka || kafka_check(config, error);
}

/* librdkafka has a socket and a pipe for each broker, and counts as such the address that it was
 * given and the group's coordinator. Only the brokers in the config are known beforehand. */
static size_t kafka_descriptors(const struct config *config)
{
    size_t brokers = 1;
    for (const struct property *at = config->kafka; at != NULL; at = at->next) {
        bool lists_brokers = strcmp(at->key, "bootstrap.servers") == 0 ||
                             strcmp(at->key, "metadata.broker.list") == 0;
        for (const char *c = at->value; lists_brokers && *c != '\0'; c++) {
            brokers += *c == ',';
        }
    }
    return 3 * (brokers + 2);
}

size_t topics_descriptors(const struct config *config)
{
    return config->uses_kafka ? kafka_descriptors(config) : FILE_DESCRIPTORS;
}
