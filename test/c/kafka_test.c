#include "support.h"

#include "base/bounds.h"
#include "topic/kafka/classify.h"

static void only_a_refusal_ends_the_wait_for_a_login(void **state)
{
    static const struct {
        const char *reason;
        enum login_failure failure;
    } cases[] = {
        {"b/1: SASL authentication error: Authentication failed: Invalid username or password",
         LOGIN_REFUSED},
        {"b/1: SASL PLAIN mechanism handshake failed: Broker: Unsupported SASL mechanism: x",
         LOGIN_REFUSED},
        {"b/1: SSL handshake failed: error:0A000086:SSL routines::certificate verify failed",
         LOGIN_REFUSED},
        {"b/1: SASL authentication error: SaslAuthenticateRequest failed: Local: Broker transport failure",
         LOGIN_HUNG_UP},
        {"b/1: SASL authentication error: SaslAuthenticateRequest failed: Local: Timed out",
         LOGIN_MAY_RECOVER},
        {"b/1: SASL PLAIN mechanism handshake failed: Local: Broker transport failure: x",
         LOGIN_MAY_RECOVER},
        {"b/1: SSL handshake failed: Disconnected", LOGIN_MAY_RECOVER},
        {"b/1: Connect to ipv4#127.0.0.1:9092 failed: Connection refused", LOGIN_MAY_RECOVER},
        {"Failed to acquire SASL OAUTHBEARER token: Couldn't connect to server", LOGIN_MAY_RECOVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(classify_login_failure(cases[i].reason), cases[i].failure);
    }
}

static void retention_and_compaction_delete_records(void **state)
{
    assert_true(setting_deletes_records("retention.ms", "604800000"));
    assert_true(setting_deletes_records("retention.ms", "0"));
    assert_true(setting_deletes_records("retention.bytes", "1073741824"));
    assert_true(setting_deletes_records("cleanup.policy", "compact"));
    assert_true(setting_deletes_records("cleanup.policy", "delete,compact"));

    assert_false(setting_deletes_records("retention.ms", "-1"));
    assert_false(setting_deletes_records("retention.ms", "9223372036854775807"));
    assert_false(setting_deletes_records("retention.ms", NULL));
    assert_false(setting_deletes_records("retention.bytes", "-1"));
    assert_false(setting_deletes_records("cleanup.policy", "delete"));
    assert_false(setting_deletes_records("delete.retention.ms", "86400000"));
}

int kafka_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_refusal_ends_the_wait_for_a_login),
                                       cmocka_unit_test(retention_and_compaction_delete_records)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
