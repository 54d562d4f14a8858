#include "support.h"

#include "base/bounds.h"
#include "pipeline/lines.h"

#define HEADER "type_field: kind\ntime_field: at\nmessages:\n"
#define FIFTY_LISTS "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[["
#define WITH_FIELDS HEADER "  - types: [reading]\n    fields:\n"

static void a_schema_needs_no_versions_and_converts_nested_times(void **state)
{
    struct arena arena = {0};
    struct problem problem;
    struct normalizer normalizer = {.max_message_bytes = KIB};
    normalizer.schema = schema_compile(
        &arena, "s.yaml",
        LITERAL(WITH_FIELDS "      seen: {type: array, items: [time, null]}\n      v: any\n"),
        &problem);
    assert_non_null(normalizer.schema);

    struct tape tape = {0};
    struct message message;
    struct error error;
    struct buf out = {0};
    assert_true(normalize(
        &normalizer, &tape,
        LITERAL(
            "{\"v\":{},\"kind\":\"reading\",\"at\":1e3,\"seen\":[null,\"1970-01-01T00:00:02Z\"]}"),
        &message, &error));
    write_result_line(&out, &tape, &message, NULL, NULL);
    assert_text(buf_text(&out),
                "{\"type\":\"reading\",\"timestamp\":1000,\"body\":{\"seen\":[null,2000],\"v\":{}},"
                "\"from\":null,\"origin\":null}\n");
    buf_free(&out);
    tape_free(&tape);
    arena_free(&arena);
}

static void a_wrong_schema_is_refused_by_line(void **state)
{
    static const char *const cases[][2] = {
        {"", "s.yaml:1: the file is empty"},
        {"a: [\n", "s.yaml:2: bad YAML"},
        {"a: b\nc: \xFF\n", "s.yaml:2: bad YAML"},
        {FIFTY_LISTS FIFTY_LISTS "[", "s.yaml:1: the YAML may be nested 100 deep"},
        {"- a\n", "s.yaml:1: expected a mapping, found a list"},
        {"type_field: a\ntime_feild: b\n",
         "s.yaml:2: unknown key \"time_feild\" (nearest: \"time_field\")"},
        {"type_field: a\ntype_field: b\n", "s.yaml:2: repeated key \"type_field\""},
        {"type_field: a\ntime_field: b\n", "s.yaml:1: missing key \"messages\""},
        {"type_field: a\ntime_field: a\nmessages: []\n",
         "s.yaml:2: the field \"a\" is declared twice"},
        {HEADER "  []\n", "s.yaml:4: expected at least one type"},
        {HEADER "  - {types: [a, a], fields: {}}\n", "s.yaml:4: the type \"a\" is declared twice"},
        {WITH_FIELDS "      v: strng\n", "s.yaml:6: unknown type \"strng\" (nearest: \"string\")"},
        {WITH_FIELDS "      at: time\n", "s.yaml:6: the field \"at\" is declared twice"},
        {WITH_FIELDS "      'a\"': any\n", "s.yaml:6: a name has 1 to 255 bytes"},
        {WITH_FIELDS "      v: [time, string]\n",
         "s.yaml:6: two alternatives take the same JSON type"},
        {WITH_FIELDS "      v: {type: string, items: any}\n",
         "s.yaml:6: only an array has \"items\""},
        {WITH_FIELDS "      v: &v {type: array, items: *v}\n", "s.yaml:6: a schema may have"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct problem problem;
        assert_null(schema_compile(&arena, "s.yaml", text_of(cases[i][0]), &problem));
        assert_contains(problem.message, cases[i][1]);
        arena_free(&arena);
    }
}

int schema_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schema_needs_no_versions_and_converts_nested_times),
        cmocka_unit_test(a_wrong_schema_is_refused_by_line),
    };
    return cmocka_run_group_tests_name("schema", tests, NULL, NULL);
}
