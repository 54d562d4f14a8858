/* A librdkafka handle, and how its requests are repeated while a broker is away. */
#pragma once

#include "config/config.h"
#include "os/cancellation.h"

#include <librdkafka/rdkafka.h>

/* Ends a wait once the brokers have been answering for `limit_ms` of it. `{0}` is no limit. */
struct stall_limit {
    int limit_ms;
    int64_t since_ms;
    int64_t probe_due_ms;
    bool is_reached;
};

struct client {
    rd_kafka_t *handle;
    struct cancellation *cancellation;
    /* A failure then ends the wait only after the time for draining. */
    bool has_work_in_flight;
    /* The library has reported trouble with a connection. */
    bool is_cut_off;
    /* Since a request last succeeded: why a broker will not let us in, or "". */
    char login_refusal[512];
    int hang_up_count;
    /* How often to look again at what may have changed on the brokers. */
    int refresh_ms;
    struct stall_limit stall;
};

static inline struct client client_make(struct cancellation *cancellation)
{
    return (struct client){.cancellation = cancellation};
}

/* The config's properties, between our defaults and what the delivery promise needs. Returns NULL
 * with an error. */
rd_kafka_conf_t *client_settings(const struct config *config, rd_kafka_type_t type,
                                 struct error *error);

bool client_set(rd_kafka_conf_t *settings, const char *key, const char *value, struct error *error);

/* Lowers `limit` to a setting, which counts in `unit`s and is 0 for no limit. */
void client_obey(const rd_kafka_conf_t *settings, const char *key, size_t unit, size_t *limit);

/* Takes over `settings`, also when it fails. Callbacks get the client as their opaque. */
bool client_start(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                  struct error *error);

/* Gives up the handle, without waiting for a broker that is away. */
void client_discard(struct client *client);

/* Says that the brokers are serving us. */
void client_note_success(struct client *client);

/* One request that may take several tries. */
struct broker_request {
    const char *action; /* completes "cannot ... TOPIC" */
    const char *topic;
    int tries;
    bool has_succeeded;
};

static inline struct broker_request request_to(const char *action, const char *topic)
{
    return (struct broker_request){.action = action, .topic = topic};
}

/* For the next try. It grows, so that a stop is seen soon and a slow link still gets through. */
int request_timeout_ms(const struct broker_request *request);

/* Takes the outcome of a try, and says whether to make another. If not, the request has succeeded
 * or the error is set. */
bool client_retries(struct client *client, struct broker_request *request,
                    rd_kafka_resp_err_t outcome, struct error *error);

/* Says that the broker is being waited for, and returns whether to go on waiting. */
bool client_waits(struct client *client, const struct broker_request *request, const char *reason,
                  struct error *error);

/* The topic or the group is closed to us. */
bool is_denial(rd_kafka_resp_err_t outcome);

/* A denial, or anything else that trying again does not change. */
bool is_permanent(rd_kafka_resp_err_t outcome);

/* What the brokers say of a topic. */
struct topic_metadata {
    size_t partition_count; /* 0 when `fault` is set */
    rd_kafka_resp_err_t fault;
    /* The broker for admin requests. */
    int32_t controller;
};

/* One try. */
rd_kafka_resp_err_t client_ask_metadata(struct client *client, const char *topic, int timeout_ms,
                                        struct topic_metadata *metadata);

/* Waits for a broker, and for `wait_ms` for a missing topic: a broker also says that there is none
 * while it creates one, and just after it starts. A topic that stays missing or is denied is no
 * error, but a `fault`. */
bool client_await_topic(struct client *client, const char *topic, int64_t wait_ms, int interval_ms,
                        struct topic_metadata *metadata, struct error *error);

void error_from_fault(struct error *error, const char *topic, rd_kafka_resp_err_t fault);
