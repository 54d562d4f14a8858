/* Decisions on what a broker says in words. They need no librdkafka, so the unit tests link them.
 */
#pragma once

#include <stdbool.h>

enum login_failure {
    LOGIN_MAY_RECOVER,
    /* A broker may do so when it stops, but some refuse a password in this way. */
    LOGIN_HUNG_UP,
    LOGIN_REFUSED,
};

/* For the text of an error that librdkafka reports. Its code does not tell a refusal from a
 * connection that broke, or a token server that is away. */
enum login_failure classify_login_failure(const char *reason);

/* Whether Kafka deletes records from a topic that has this setting. `value` may be NULL. */
bool setting_deletes_records(const char *name, const char *value);
