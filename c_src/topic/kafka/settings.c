/* From [loadnorm.kafka] to librdkafka's configuration. */
#include "base/bounds.h"
#include "os/log.h"
#include "topic/kafka/backend.h"
#include "topic/kafka/client.h"

#include <stdlib.h>

struct setting {
    const char *key;
    const char *value;
};

/* The config may change these. Each list ends in `{0}`. */
static const struct setting producer_defaults[] = {
    {"enable.idempotence", "true"}, {"message.timeout.ms", "0"}, {0}};
static const struct setting consumer_defaults[] = {
    /* librdkafka's own would read 64 MB ahead for each run and subscription. */
    {"queued.max.messages.kbytes", "4096"},
    {"queued.min.messages", "20000"},
    /* Other requests wait behind a fetch. */
    {"fetch.wait.max.ms", "100"},
    {0}};
static const struct setting shared_defaults[] = {
    {"client.id", "loadnorm"}, {"socket.nagle.disable", "true"}, {0}};

/* The writer flushes as soon as it has a batch, and counts on nothing leaving before. */
static const struct setting producer_needs[] = {{"linger.ms", "1000"}, {0}};
static const struct setting consumer_needs[] = {{"enable.auto.commit", "false"},
                                                {"enable.auto.offset.store", "false"},
                                                {"auto.offset.reset", "error"},
                                                {"enable.partition.eof", "true"},
                                                {0}};

bool client_set(rd_kafka_conf_t *settings, const char *key, const char *value, struct error *error)
{
    char reason[512];
    if (rd_kafka_conf_set(settings, key, value, reason, sizeof reason) != RD_KAFKA_CONF_OK) {
        error_fail(error, "%s", reason);
        return false;
    }
    return true;
}

struct value {
    char string[32];
};

/* Empty for a setting that has none. */
static struct value value_of(const rd_kafka_conf_t *settings, const char *key)
{
    struct value value = {""};
    (void)rd_kafka_conf_get(settings, key, value.string, &(size_t){sizeof value.string});
    return value;
}

void client_obey(const rd_kafka_conf_t *settings, const char *key, size_t unit, size_t *limit)
{
    long long number = strtoll(value_of(settings, key).string, NULL, 10);
    if (number > 0 && (size_t)number * unit < *limit) {
        *limit = (size_t)number * unit;
    }
}

static bool has_value(const rd_kafka_conf_t *settings, const char *key, const char *value)
{
    return strcmp(value_of(settings, key).string, value) == 0;
}

static bool set_all(rd_kafka_conf_t *settings, const struct setting *list, struct error *error)
{
    while (list->key != NULL && client_set(settings, list->key, list->value, error)) {
        list++;
    }
    return list->key == NULL;
}

/* Returns why a property would break the delivery promise, or NULL. */
static const char *find_objection(const struct property *property)
{
    static const char *const managed[] = {"transactional.id", "delivery.report.only.error",
                                          "enable.gapless.guarantee", "group.protocol"};
    struct text key = text_of(property->key);
    struct text value = text_of(property->value);
    if (text_index(key, managed, COUNT_OF(managed)) < COUNT_OF(managed)) {
        return "cannot be set: Loadnorm's delivery depends on its default";
    }
    if (text_ends_with(key, "acks") && !text_is(value, "all") && !text_is(value, "-1")) {
        return "must be all, or a position could advance past results that are then lost";
    }
    if (text_is(key, "partition.assignment.strategy") && strstr(value.data, "cooperative")) {
        return "must be range or roundrobin";
    }
    return NULL;
}

static bool set_properties(rd_kafka_conf_t *settings, const struct config *config,
                           struct error *error)
{
    for (const struct property *at = config->kafka; at != NULL; at = at->next) {
        char reason[512] = "";
        const char *objection = find_objection(at);
        if (objection != NULL) {
            error_at(error, config->file, at->line, "\"%s\" %s", at->key, objection);
            return false;
        }
        rd_kafka_conf_res_t outcome =
            rd_kafka_conf_set(settings, at->key, at->value, reason, sizeof reason);
        if (outcome != RD_KAFKA_CONF_OK) {
            /* An unknown key is not shown, since it may be a password whose line went wrong. */
            error_at(error, config->file, at->line, "librdkafka %s%s",
                     outcome == RD_KAFKA_CONF_UNKNOWN ? "has no such property" : "says: ",
                     outcome == RD_KAFKA_CONF_UNKNOWN ? "" : reason);
            return false;
        }
    }
    size_t size = 0;
    if (rd_kafka_conf_get(settings, "metadata.broker.list", NULL, &size) != RD_KAFKA_CONF_OK ||
        size <= sizeof "") {
        error_fail(error, "%s: [loadnorm.kafka] needs the key \"bootstrap.servers\"", config->file);
        return false;
    }
    return true;
}

/* Any other source is a callback, for which librdkafka would wait for ever. */
static bool check_token_source(const rd_kafka_conf_t *settings, const struct config *config,
                               struct error *error)
{
    if (text_starts_with(text_of(value_of(settings, "security.protocol").string), "sasl_") &&
        has_value(settings, "sasl.mechanisms", "OAUTHBEARER") &&
        !has_value(settings, "sasl.oauthbearer.method", "oidc") &&
        !has_value(settings, "enable.sasl.oauthbearer.unsecure.jwt", "true")) {
        error_fail(error,
                   "%s: OAUTHBEARER has no source of tokens; set sasl.oauthbearer.method = oidc "
                   "in [loadnorm.kafka]",
                   config->file);
        return false;
    }
    return true;
}

static void log_from_library(const rd_kafka_t *handle, int level, const char *facility,
                             const char *message)
{
    static struct rate_limit rate_limit;
    (void)handle;
    if (level == LEVEL_DEBUG) {
        log_line(LEVEL_DEBUG, "librdkafka: %s: %s", facility, message);
    } else if (strstr(message, "will be ignored by this") == NULL) {
        /* Those come of one section serving both consumers and producers. */
        log_limited(&rate_limit, "librdkafka: %s", message);
    }
}

rd_kafka_conf_t *client_settings(const struct config *config, rd_kafka_type_t type,
                                 struct error *error)
{
    bool produces = type == RD_KAFKA_PRODUCER;
    rd_kafka_conf_t *settings = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(settings, log_from_library);
    if (!set_all(settings, shared_defaults, error) ||
        !set_all(settings, produces ? producer_defaults : consumer_defaults, error) ||
        !set_properties(settings, config, error) || !check_token_source(settings, config, error) ||
        !set_all(settings, produces ? producer_needs : consumer_needs, error)) {
        rd_kafka_conf_destroy(settings);
        return NULL;
    }
    return settings;
}

static void fetch_no_token(rd_kafka_t *handle, const char *config, void *opaque)
{
    (void)handle, (void)config, (void)opaque;
}

/* Only making a client shows whether properties conflict, or name files that cannot be used. This
 * one has no broker, token server or Kerberos server to turn to. */
static bool check_client(const struct config *config, rd_kafka_type_t type, struct error *error)
{
    static const struct setting offline[] = {
        {"bootstrap.servers", NULL}, {"sasl.kerberos.min.time.before.relogin", "0"}, {0}};
    struct client client = {0};
    rd_kafka_conf_t *settings = client_settings(config, type, error);
    if (settings == NULL) {
        return false;
    }
    rd_kafka_conf_set_log_cb(settings, NULL);
    if (has_value(settings, "sasl.oauthbearer.method", "oidc")) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(settings, fetch_no_token);
    }
    if (!set_all(settings, offline, error)) {
        rd_kafka_conf_destroy(settings);
        return false;
    }
    bool is_made = client_start(&client, type, settings, error);
    client_discard(&client);
    return is_made;
}

bool kafka_check(struct backend *backend, struct error *error)
{
    const struct config *config = backend->config;
    return check_client(config, RD_KAFKA_PRODUCER, error) &&
           check_client(config, RD_KAFKA_CONSUMER, error);
}
