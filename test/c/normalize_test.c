#include "support.h"

#include "base/bounds.h"
#include "base/file.h"
#include "config/config.h"
#include "topic/lines.h"

#include <fcntl.h>
#include <glob.h>
#include <time.h>
#include <unistd.h>

#define HEAD "\"load_topic_message\":\"1\",\"type\":\"delete_asset\""

static struct config *config;
static struct normalizer normalizer;
static struct tape tape;
static struct message message;
static struct error error;

static int set_up(void **state)
{
    config = config_load(NULL, NULL, &error);
    if (config != NULL) {
        normalizer = *config_find_schema(config, text_of("load_topic"), &error);
    }
    return config == NULL;
}

static int tear_down(void **state)
{
    config_release(config);
    tape_free(&tape);
    return 0;
}

static bool run(const char *json)
{
    return normalize(&normalizer, &tape, against_guard_page(text_of(json)), &message, &error);
}

static bool run_with_time(const char *time)
{
    return run(formatted("{" HEAD ",\"timestamp\":%s,\"asset_id\":\"a\"}", time));
}

static void assert_line(const char *expected_body)
{
    struct buf out = {0};
    write_result_line(&out, &tape, &message, NULL, NULL);
    assert_text(
        buf_text(&out),
        formatted(
            "{\"type\":\"delete_asset\",\"timestamp\":1,\"body\":%s,\"from\":null,\"origin\":null}\n",
            expected_body));
    buf_free(&out);
}

static void the_first_fault_wins(void **state)
{
    static const struct {
        const char *json;
        const char *path;
        const char *message;
    } cases[] = {
        {"{\"type\":1}", "load_topic_message",
         "Expected the field \"load_topic_message\", found none."},
        {"{\"type\":1,\"load_topic_message\":\"3\"}", "load_topic_message",
         "Expected \"load_topic_message\" to be \"1\" or \"2\", found \"3\"."},
        {"{\"timestamp\":[],\"type\":1,\"load_topic_message\":\"1\"}", "type",
         "Expected \"type\" to be a string, found an integer."},
        {"{\"load_topic_message\":\"2\",\"type\":\"delete_edge\"}", "load_topic_message",
         "Expected version \"1\" for the type \"delete_edge\", found \"2\"."},
        {"{\"load_topic_message\":\"1\",\"type\":\"CREATE_EDGE\"}", "type",
         "Expected a known type, found \"CREATE_EDGE\" (nearest: \"create_edge\")."},
        {"{\"asset_id\":7," HEAD ",\"timestamp\":true}", "timestamp",
         "Expected \"timestamp\" to be epoch milliseconds or an ISO 8601 time, found a boolean."},
        {"{" HEAD ",\"timestamp\":1,\"assetId\":\"a\"}", "asset_id",
         "Expected the field \"asset_id\", found only the similar \"assetId\"."},
        {"{\"load_topic_message\":\"2\",\"type\":\"update_asset\",\"timestamp\":1,\"asset_id\":\"a\","
         "\"delete_attributes\":3,\"update_attributes\":[]}",
         "update_attributes",
         "Expected \"update_attributes\" to be an object or null, found an array."},
        {"{\"load_topic_message\":\"2\",\"type\":\"update_asset\",\"timestamp\":1,\"asset_id\":\"a\","
         "\"delete_attributes\":[\"a\",{}],\"update_attributes\":null}",
         "delete_attributes.1",
         "Expected \"delete_attributes.1\" to be a string, found an object."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(run(cases[i].json));
        assert_string_equal(error.message, cases[i].message);
        assert_true(error.has_path);
        assert_string_equal(error.path, cases[i].path);
    }
}

static void times_that_are_accepted(void **state)
{
    static const struct {
        const char *json;
        int64_t epoch_ms;
    } cases[] = {
        {"-5", -5},
        {"-0.0", 0},
        {"0e999999", 0},
        {"1.700000000001E12", 1700000000001},
        {"9007199254740993.0", 9007199254740993},
        {"-9223372036854775808.0", INT64_MIN},
        {"\"0000000000012\"", 12},
        {"\"1970-01-01t00:00:00z\"", 0},
        {"\"1969-12-31 23:59:59.9999Z\"", -1},
        {"\"1970-01-01T00:00:00.5-00:30\"", 1800500},
        {"\"2016-12-31T23:59:60Z\"", 1483228800000},
        {"\"2017-01-01T00:59:60+01:00\"", 1483228800000},
        {"\"1970-01-01T00:00:00\\u002B01:00\"", -3600000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(run_with_time(cases[i].json));
        assert_int_equal(message.timestamp, cases[i].epoch_ms);
    }
}

static void times_that_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"1.5", "fractional"},
        {"1700000000000.00000001", "fractional"},
        {"1e-400", "fractional"},
        {"1e19", "outside 64 bits"},
        {"9223372036854775808.0", "outside 64 bits"},
        {"-9223372036854775809", "outside 64 bits"},
        {"1700000000.25", "looks like seconds"},
        {"\"1700000000\"", "looks like seconds"},
        {"\"1700000000.25\"", "looks like seconds"},
        {"\"17000000000000\"", "neither 13 digits"},
        {"\"2024-01-31\"", "neither 13 digits"},
        {"\"2024-01-31T12:00:00.5\"", "no zone"},
        {"\"20240131T120000\"", "no zone"},
        {"\"2024-01-31 12:00:00 CST\"", "whose zone"},
        {"\"2024-01-31T12:00:00+24:00\"", "whose zone"},
        {"\"2024-01-31T12:00:00Z \"", "whose zone"},
        {"\"2100-02-29T12:00:00Z\"", "does not exist"},
        {"\"2024-13-01T12:00:00Z\"", "does not exist"},
        {"\"2024-04-31T12:00:00Z\"", "does not exist"},
        {"\"2024-01-31T24:00:00Z\"", "does not exist"},
        {"\"2024-01-31T12:00:60Z\"", "does not exist"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(run_with_time(cases[i][0]));
        assert_int_equal(error.code, ERROR_INVALID_VALUE);
        assert_contains(error.message, cases[i][1]);
    }
}

static void dates_agree_with_the_c_library(void **state)
{
    /* From the year 0 to 9999, in steps that visit every day of the year. */
    for (time_t second = -62167219200; second < 253402300800; second += 9999991) {
        struct tm t;
        assert_non_null(gmtime_r(&second, &t));
        assert_true(
            run_with_time(formatted("\"%04d-%02d-%02dT%02d:%02d:%02dZ\"", t.tm_year + 1900,
                                    t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec)));
        assert_int_equal(message.timestamp, second * 1000);
    }
}

static void unknown_fields_are_dropped_kept_or_rejected(void **state)
{
    static const char json[] = "{\"z\":1,\"asset_id\":\"a\",\"z\":2," HEAD
                               ",\"timestamp\":1,\"asset_id\":3,\"asset\\nid\":[]}";
    assert_true(run(json));
    assert_line("{\"load_topic_message\":\"1\",\"asset_id\":\"a\"}");
    assert_true(message.has_dropped);

    normalizer.unknown_fields = UNKNOWN_KEEP;
    assert_true(run(json));
    assert_line("{\"load_topic_message\":\"1\",\"asset_id\":\"a\",\"z\":1,\"asset\\nid\":[]}");
    assert_false(message.has_dropped);

    normalizer.unknown_fields = UNKNOWN_REJECT;
    assert_false(run(json));
    assert_int_equal(error.code, ERROR_UNKNOWN_FIELD);
    assert_string_equal(error.path, "z");
    assert_int_equal(error.offset, 1);
}

static void a_default_type_serves_only_when_there_is_none(void **state)
{
    struct nearest nearest;
    normalizer.default_type =
        schema_find_type(normalizer.schema, text_of("delete_asset"), &nearest);
    assert_true(run("{\"load_topic_message\":\"1\",\"timestamp\":1,\"asset_id\":\"a\"}"));
    assert_line("{\"load_topic_message\":\"1\",\"asset_id\":\"a\"}");
    assert_false(run("{\"load_topic_message\":\"1\",\"type\":null,\"timestamp\":1}"));
    assert_int_equal(error.code, ERROR_WRONG_TYPE);
}

static bool run_as_attribute(const char *path)
{
    struct buf json = {0};
    append_times(&json,
                 "{\"load_topic_message\":\"1\",\"type\":\"create_asset\",\"timestamp\":1,"
                 "\"asset_id\":\"a\",\"attributes\":{\"value\":",
                 1);
    int fd = open(path, O_RDONLY);
    assert_true(fd >= 0 && file_read_some(fd, &json, MIB) >= 0 && close(fd) == 0);
    append_times(&json, "}}", 1);
    bool valid =
        normalize(&normalizer, &tape, against_guard_page(buf_text(&json)), &message, &error);
    buf_free(&json);
    return valid;
}

/* Nicolas Seriot's JSONTestSuite, which is not part of this project. */
static void json_test_suite(void **state)
{
    static const char folder[] = "../shared/data/json-test-suite/";
    glob_t files;
    if (glob(formatted("%s*.json", folder), 0, NULL, &files) != 0) {
        print_message("Skipped, since %s is absent\n", folder);
        skip();
    }
    size_t passed = 0;
    size_t refused = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char kind = files.gl_pathv[i][strlen(folder)];
        bool valid = run_as_attribute(files.gl_pathv[i]);
        passed += kind == 'y' && valid;
        refused += kind == 'n' && !valid;
    }
    globfree(&files);
    assert_int_equal(passed, 95);
    assert_int_equal(refused, 188);
}

int normalize_tests(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(the_first_fault_wins),
        TEST(times_that_are_accepted),
        TEST(times_that_are_refused),
        TEST(dates_agree_with_the_c_library),
        TEST(unknown_fields_are_dropped_kept_or_rejected),
        TEST(a_default_type_serves_only_when_there_is_none),
        TEST(json_test_suite),
    };
    return cmocka_run_group_tests_name("normalize", tests, NULL, NULL);
}
