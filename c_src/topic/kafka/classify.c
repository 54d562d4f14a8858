#include "topic/kafka/classify.h"

#include "base/bounds.h"

#include <stdlib.h>
#include <string.h>

#define CENTURY_MS (100LL * 365 * 24 * 60 * 60 * 1000)

enum login_failure classify_login_failure(const char *reason)
{
    /* The first that is found decides. */
    static const struct {
        const char *phrase;
        enum login_failure failure;
    } phrases[] = {
        {"SaslAuthenticateRequest failed: Local: Broker transport failure", LOGIN_HUNG_UP},
        {"SaslAuthenticateRequest failed", LOGIN_MAY_RECOVER},
        {"SASL authentication error", LOGIN_REFUSED},
        {"mechanism handshake failed: Broker:", LOGIN_REFUSED},
        {"SASL Handshake not supported by broker", LOGIN_REFUSED},
        {"certificate verify failed", LOGIN_REFUSED},
        {"alert bad certificate", LOGIN_REFUSED},
        {"alert certificate", LOGIN_REFUSED},
        {"alert unknown ca", LOGIN_REFUSED},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (strstr(reason, phrases[i].phrase) != NULL) {
            return phrases[i].failure;
        }
    }
    return LOGIN_MAY_RECOVER;
}

bool setting_deletes_records(const char *name, const char *value)
{
    if (value == NULL) {
        return false;
    }
    long long number = strtoll(value, NULL, 10);
    return (strcmp(name, "cleanup.policy") == 0 && strstr(value, "compact") != NULL) ||
           (strcmp(name, "retention.ms") == 0 && number >= 0 && number < CENTURY_MS) ||
           (strcmp(name, "retention.bytes") == 0 && number >= 0);
}
