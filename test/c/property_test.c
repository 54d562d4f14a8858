/* Holds the scanner against jansson, on generated documents and on damaged ones. */
#include "support.h"

#include "base/bounds.h"
#include "json/number.h"
#include "json/scan.h"
#include "json/write.h"

#include <inttypes.h>
#include <jansson.h>

enum {
    JANSSON_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES
};

#define PICK(array) (array)[random_below(COUNT_OF(array))]

static struct tape tape;

static void generate_space(struct buf *out)
{
    static const char *const spaces[] = {" ", "\n", "\t", "\r\n  "};
    append_times(out, PICK(spaces), random_below(12) == 0);
}

static void generate_string(struct buf *out, const char *ending)
{
    static const char *const parts[] = {"a",
                                        "temperature",
                                        " ",
                                        "ž",
                                        "東",
                                        "🚚",
                                        "\x7F",
                                        "\\n",
                                        "\\\"",
                                        "\\\\",
                                        "\\/",
                                        "\\u00e9",
                                        "\\uFFFF",
                                        "\\uD83D\\ude9a",
                                        "a run of text that is longer than any one block"};
    append_times(out, "\"", 1);
    for (size_t count = random_below(8); count > 0; count--) {
        append_times(out, PICK(parts), 1);
    }
    append_times(out, formatted("%s\"", ending), 1);
}

static void generate_value(struct buf *out, int depth);

static void generate_container(struct buf *out, bool is_object, int depth)
{
    size_t count = random_below(random_below(20) == 0 ? 50 : 5);
    append_times(out, is_object ? "{" : "[", 1);
    generate_space(out);
    for (size_t i = 0; i < count; i++) {
        append_times(out, ",", i > 0);
        if (is_object) {
            generate_string(out, formatted("%zu", i));
            generate_space(out);
            append_times(out, ":", 1);
        }
        generate_value(out, depth + 1);
    }
    append_times(out, is_object ? "}" : "]", 1);
}

static void generate_value(struct buf *out, int depth)
{
    static const char *const words[] = {"true", "false", "null", "0", "-0.0", "\"\\u0000\""};
    generate_space(out);
    size_t kind = depth == 0 ? 4 + random_below(2) : random_below(depth < 4 ? 6 : 4);
    if (kind == 0) {
        append_times(out, PICK(words), 1);
    } else if (kind == 1) {
        append_times(
            out, formatted("%" PRId64, (int64_t)random_bits() / (INT64_C(1) << random_below(63))),
            1);
    } else if (kind == 2) {
        append_times(
            out,
            formatted("%zu.%zuE-%zu", random_below(999), random_below(1U << 30), random_below(40)),
            1);
    } else if (kind == 3) {
        generate_string(out, "");
    } else {
        generate_container(out, kind == 4, depth);
    }
    generate_space(out);
}

static void damage(struct buf *json)
{
    static const char bytes[] =
        "{}[]\",:\\u0123456789.eE+-dD \n\x01\x80\xA0\xBF\xC0\xE0\xED\xF0\xF4\xFF";
    size_t at = random_below(json->size);
    size_t how = random_below(8);
    if (how == 0) {
        json->size = at;
    } else if (how < 3) {
        memmove(json->data + at, json->data + at + 1, --json->size - at);
    } else {
        json->data[at] = bytes[random_below(sizeof bytes - 1)];
    }
}

static void assert_same(const struct token *token, const json_t *expected);

static void assert_same_contents(const struct token *token, const json_t *expected)
{
    bool is_array = token->kind == TOKEN_ARRAY;
    assert_int_equal(token->size,
                     is_array ? json_array_size(expected) : json_object_size(expected));
    const struct token *item = token + 1;
    for (size_t i = 0; i < token->size; i++) {
        if (is_array) {
            assert_same(item, json_array_get(expected, i));
            item += token_span(item);
        } else {
            const struct token *key = tape_member(&tape, token, i);
            struct text name = token_text(&tape, key);
            assert_same(key + 1, json_object_getn(expected, name.data, name.size));
        }
    }
}

static void assert_same(const struct token *token, const json_t *expected)
{
    static const enum token_kind kinds[] = {
        [JSON_OBJECT] = TOKEN_OBJECT,   [JSON_ARRAY] = TOKEN_ARRAY, [JSON_STRING] = TOKEN_STRING,
        [JSON_INTEGER] = TOKEN_INTEGER, [JSON_REAL] = TOKEN_FLOAT,  [JSON_TRUE] = TOKEN_TRUE,
        [JSON_FALSE] = TOKEN_FALSE,     [JSON_NULL] = TOKEN_NULL};
    assert_int_equal(token->kind, expected != NULL ? (int)kinds[json_typeof(expected)] : -1);
    if (token->kind == TOKEN_STRING) {
        struct text text = {json_string_value(expected), json_string_length(expected)};
        assert_true(text_equal(token_text(&tape, token), text));
    } else if (token->kind == TOKEN_INTEGER) {
        assert_int_equal(token->integer, json_integer_value(expected));
    } else if (token->kind == TOKEN_FLOAT) {
        assert_string_equal(formatted("%a", number_float(&tape, token)),
                            formatted("%a", json_real_value(expected)));
    } else if (token->kind >= TOKEN_ARRAY) {
        assert_same_contents(token, expected);
    }
}

static void assert_same_when_written(const json_t *expected)
{
    struct buf out = {0};
    write_json_value(&out, &tape, tape.tokens);
    assert_null(memchr(buf_text(&out).data, '\n', out.size));
    json_t *written = json_loadb(out.data, out.size, JANSSON_FLAGS, NULL);
    assert_true(json_equal(written, expected));
    json_decref(written);
    buf_free(&out);
}

/* jansson has no big integers or NUL in keys, and keeps the last of duplicate keys. */
static bool is_beyond_jansson(const json_error_t *failure)
{
    enum json_error_code code = json_error_code(failure);
    return code == json_error_duplicate_key || code == json_error_null_byte_in_key ||
           (code == json_error_numeric_overflow && strstr(failure->text, "integer") != NULL);
}

/* Returns whether both took the document. */
static bool compare(struct text json)
{
    struct error error;
    json_error_t failure;
    json_t *expected = json_loadb(json.data, json.size, JANSSON_FLAGS, &failure);
    struct text placed = random_below(4) > 0 ? against_guard_page(json) : after_guard_page(json);
    bool scanned = scan_json(&tape, placed, &error);
    if (scanned != (expected != NULL) && (expected != NULL || !is_beyond_jansson(&failure))) {
        fail_msg("we %s <%.*s>", scanned ? "took" : "refused", (int)json.size, json.data);
    }
    if (expected != NULL) {
        assert_same(tape.tokens, expected);
        assert_same_when_written(expected);
        json_decref(expected);
    } else if (!scanned) {
        assert_true(error.offset <= json.size && text_is_utf8(text_of(error.message)));
    }
    return expected != NULL;
}

static size_t compare_many(uint64_t seed, size_t rounds, bool damaged)
{
    size_t taken = 0;
    random_seed(seed);
    for (size_t round = 0; round < rounds; round++) {
        struct buf json = {0};
        generate_value(&json, 0);
        if (damaged) {
            damage(&json);
        }
        taken += compare(buf_text(&json));
        buf_free(&json);
    }
    return taken;
}

static void valid_documents_agree(void **state)
{
    assert_int_equal(compare_many(4, 5000, false), 5000);
}

static void damaged_documents_agree(void **state)
{
    assert_in_range(compare_many(5, 30000, true), 3000, 27000);
}

int property_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_documents_agree),
        cmocka_unit_test(damaged_documents_agree),
    };
    int failed = cmocka_run_group_tests_name("property", tests, NULL, NULL);
    tape_free(&tape);
    return failed;
}
