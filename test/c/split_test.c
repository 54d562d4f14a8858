#include "support.h"

#include "base/bounds.h"
#include "topic/stream/splitter.h"
#include "json/extent.h"

#include <errno.h>
#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    LIMIT = 24
};

struct stream {
    struct text rest;
    size_t step;
    int failure; /* in place of the end */
};

static ssize_t read_stream(void *context, struct buf *onto)
{
    struct stream *stream = context;
    size_t size = stream->step < stream->rest.size ? stream->step : stream->rest.size;
    buf_append(onto, (struct text){stream->rest.data, size});
    stream->rest = text_after(stream->rest, size);
    errno = stream->failure;
    return size == 0 && stream->failure != 0 ? -1 : (ssize_t)size;
}

/* Describes each piece as LINE:COLUMN@OFFSET and its bytes or size, and then any error. */
static size_t describe(struct stream stream, enum layout layout, struct buf *out)
{
    struct splitter splitter = {
        .name = "f",
        .layout = layout,
        .has_layout_option = true,
        .limit = LIMIT,
        .window = {.source = read_stream, .context = &stream, .location = FIRST_LOCATION}};
    struct piece piece;
    struct error error;
    enum split_result result = SPLIT_END;
    while ((result = splitter_next(&splitter, &piece, &error)) == SPLIT_PIECE) {
        append_times(out,
                     formatted("%" PRIu64 ":%" PRIu64 "@%" PRIu64 " ", piece.start.line,
                               piece.start.column, piece.start.offset),
                     1);
        buf_append(out, piece.bytes.data != NULL ? piece.bytes : text_of("(too large)"));
        append_times(out, "|", 1);
    }
    append_times(out, result == SPLIT_FAILED ? error.message : "", 1);
    size_t capacity = splitter.window.bytes.capacity;
    splitter_free(&splitter);
    return capacity;
}

/* However the bytes arrive. */
static void assert_split(struct text contents, enum layout layout, const char *expected)
{
    for (size_t step = 1; step <= contents.size + 1; step++) {
        struct buf out = {0};
        describe((struct stream){contents, step, 0}, layout, &out);
        assert_text(buf_text(&out), expected);
        buf_free(&out);
    }
}

static void assert_detected(const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_split(text_of(cases[i][0]), LAYOUT_DETECT, cases[i][1]);
    }
}

static void json_lines(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {UTF8_BOM " \r\n\n ", ""},
        {"{}\n{\"a\":1}", "1:1@0 {}|2:1@3 {\"a\":1}|"},
        {UTF8_BOM "\r\n {}\r\n\t\r\n" UTF8_BOM "{}\r\n", "2:1@5  {}|4:1@16 {}|"},
        {"{\"cut\":[1,\n{}\n", "1:1@0 {\"cut\":[1,|2:1@11 {}|"},
        {"{\"a\":NaN,\"b\":[\n{}\n{}\n{}\n{}\n",
         "1:1@0 {\"a\":NaN,\"b\":[|2:1@15 {}|3:1@18 {}|4:1@21 {}|5:1@24 {}|"},
        {"oops\n{\n", "1:1@0 oops|2:1@5 {|"},
        {"{\"a\":\"exactly twenty-4\"}\r\n{\"a\":\"one byte too many\"}\r\n{}",
         "1:1@0 {\"a\":\"exactly twenty-4\"}|2:1@26 (too large)|3:1@53 {}|"},
        {"{}\n                                      \n{}", "1:1@0 {}|2:1@3 (too large)|3:1@42 {}|"},
    };
    assert_detected(cases, COUNT_OF(cases));
    assert_split(LITERAL("[1]\n[2]"), LAYOUT_LINES, "1:1@0 [1]|2:1@4 [2]|");
}

static void values(void **state)
{
    static const char *const cases[][2] = {
        {"{ \r\n\"a\":\"}\\\"\"}{\n}\n", "1:1@0 { \r\n\"a\":\"}\\\"\"}|2:11@14 {\n}|"},
        {"{\"é\":\n1} 12 \"x\"null", "1:1@0 {\"é\":\n1}|2:4@10 12|2:7@13 \"x\"|2:10@16 null|"},
        {"{\"a\":\n\"this one is far too long\"} {}", "1:1@0 (too large)|2:29@34 {}|"},
        {"{\n\"a\":\"this one is far too long\"} {}", "1:1@0 (too large)|2:33@34 {}|"},
        {"{\n\"a\":\"lost quote}\n{}", "1:1@0 {\n\"a\":\"lost quote}\n|3:1@19 {}|"},
    };
    assert_detected(cases, COUNT_OF(cases));
}

static void arrays(void **state)
{
    static const char *const cases[][2] = {
        {" [ ] ", ""},
        {UTF8_BOM "[{\"a\":[]} ,\r\n 1,\"]\"]\n", "1:2@4 {\"a\":[]}|2:2@17 1|2:4@19 \"]\"|"},
        {"[{},{\"a\":\"this one is far too long\"},{}]", "1:2@1 {}|1:5@4 (too large)|1:38@37 {}|"},
        {"[{} {}]",
         "1:2@1 {}|f:1:5: expected a comma or \"]\" after a message; the rest of the file was not read"},
        {"[{},]", "1:2@1 {}|f:1:5: expected a message; the rest of the file was not read"},
        {"[{},\n", "1:2@1 {}|f:2:1: expected a message; the file is cut short"},
        {"[{}", "1:2@1 {}|f:1:4: expected a comma or \"]\" after a message; the file is cut short"},
        {"[1][]\n[ ]\n[2,3]", "1:2@1 1|3:2@11 2|3:4@13 3|"},
        {"[]\n{}",
         "f:2:1: expected an array (for JSON Lines, use --layout lines); the rest of the file was not read"},
    };
    assert_detected(cases, COUNT_OF(cases));
}

static void other_encodings_are_named(void **state)
{
    static const char utf16[] = "f: not UTF-8 text (it looks like UTF-16); the file was not read";
    assert_split(LITERAL("\xFF\xFE{\0}\0"), LAYOUT_DETECT, utf16);
    assert_split(LITERAL("\0{\0}"), LAYOUT_LINES, utf16);
    assert_split(LITERAL("PK\3\4"), LAYOUT_DETECT,
                 "f: not UTF-8 text (it looks like zip); the file was not read");
    assert_split(LITERAL("\xFD"
                         "7zXZ\0"),
                 LAYOUT_DETECT, "f: not UTF-8 text (it looks like xz); the file was not read");
}

static void objects_may_share_a_line(void **state)
{
    static const char *const cases[][2] = {
        {"{}{\"a\":\"}{\"} {}\r{}", "1:1@0 {}|1:3@2 {\"a\":\"}{\"}|1:14@13 {}|1:17@16 {}|"},
        {"{}\n{}" UTF8_BOM "{}\r\n{}", "1:1@0 {}|2:1@3 {}|2:3@8 {}|3:1@12 {}|"},
        {"{}{1 2}{}", "1:1@0 {}|1:3@2 {1 2}|1:8@7 {}|"},
        {"{}{\"lost\":[{}\n{}\n", "1:1@0 {}|1:3@2 {\"lost\":[{}|2:1@14 {}|"},
        {"{}{\"lost}{}\n{}\n", "1:1@0 {}|1:3@2 {\"lost}{}|2:1@12 {}|"},
        {"{}{}oops{}\n{} oops\n", "1:1@0 {}|1:3@2 {}|1:5@4 oops{}|2:1@11 {} oops|"},
        {"{}{}\n{} oops\n", "1:1@0 {}|1:3@2 {}|2:1@5 {} oops|"},
        {"{\"a\":\"this one is far too long\"}{}", "1:1@0 (too large)|1:33@32 {}|"},
        {"{}{\"a\":\"this one is far too long\"}{}", "1:1@0 {}|1:3@2 (too large)|1:35@34 {}|"},
        {"{}{{}{}{}{}{}{}{}{}{}{}{}{}{}\n{}", "1:1@0 {}|1:3@2 (too large)|2:1@30 {}|"},
        {"{}{{}{}{}{}{}{}{}{}{}{}{}{}{}\n",
         "1:1@0 {}|1:3@2 (too large)|f: a bracket or quote is lost, so nothing from the message at line 1, column 3 on was read"},
    };
    assert_detected(cases, COUNT_OF(cases));
}

static void zeros_before_a_message_are_skipped(void **state)
{
    static const char *const layouts[][2] = {{"{\"a\":1}\n", "{\"a\":1}"},
                                             {"{\n\"a\":1}", "{\n\"a\":1}"}};
    for (size_t count = 0; count < (size_t)3 * LIMIT; count++) {
        for (size_t i = 0; i < COUNT_OF(layouts); i++) {
            char bytes[4 * LIMIT] = "";
            struct text contents = text_between(bytes, stpcpy(bytes + count, layouts[i][0]));
            char expected[LIMIT];
            assert_in_range(
                snprintf(expected, sizeof expected, "1:1@%zu %s|", count, layouts[i][1]), 1,
                LIMIT - 1);
            assert_split(contents, LAYOUT_DETECT, expected);
        }
    }
    assert_split(LITERAL("{}\n\0\0\0\n\0{}\n\0\0"), LAYOUT_DETECT, "1:1@0 {}|3:1@8 {}|");
    assert_split(LITERAL("\0\0[1]\n\0\0\0\0\0\0[2]"), LAYOUT_DETECT, "1:2@3 1|2:2@13 2|");
}

static void append_gzip(struct buf *out, const char *plain)
{
    enum {
        ROOM = 256
    };
    z_stream stream = {.next_in = (const Bytef *)plain,
                       .avail_in = (uInt)strlen(plain),
                       .next_out = (Bytef *)buf_reserve(out, ROOM),
                       .avail_out = ROOM};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY),
                     Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->size += stream.total_out;
    assert_int_equal(deflateEnd(&stream), Z_OK);
}

static void gzip_is_read_to_its_last_byte(void **state)
{
    struct buf file = {0};
    append_gzip(&file, "{}\n{\"a\"");
    size_t first_size = file.size;
    append_gzip(&file, ":1}\n");
    assert_split(buf_text(&file), LAYOUT_DETECT, "1:1@0 {}|2:1@3 {\"a\":1}|");

    for (size_t size = strlen(GZIP_MAGIC); size < file.size; size++) {
        struct buf out = {0};
        describe((struct stream){{file.data, size}, 7, 0}, LAYOUT_DETECT, &out);
        assert_int_equal(
            text_ends_with(buf_text(&out), "cannot read f: the gzip data is cut short"),
            size != first_size);
        buf_free(&out);
    }
    buf_append(&file, LITERAL("\0\0\0"));
    assert_split(buf_text(&file), LAYOUT_DETECT, "1:1@0 {}|2:1@3 {\"a\":1}|");
    buf_append(&file, LITERAL("{}\n"));
    assert_split(
        buf_text(&file), LAYOUT_DETECT,
        "1:1@0 {}|2:1@3 {\"a\":1}|cannot read f: the gzip data is corrupt, so what was read from it may be wrong too");
    buf_free(&file);
}

static void a_read_error_gives_no_partial_message(void **state)
{
    for (enum layout layout = LAYOUT_LINES; layout <= LAYOUT_VALUES; layout++) {
        struct buf out = {0};
        describe((struct stream){LITERAL("{ }\n{\"a\""), 4, EIO}, layout, &out);
        assert_text(buf_text(&out), "1:1@0 { }|cannot read f: Input/output error");
        buf_free(&out);
    }
}

static void memory_is_bounded_by_the_limit(void **state)
{
    static const char *const starts[] = {"{\"", "{\n\"", "[\"", " ", "{}{\"", "{}{}"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct buf contents = {0};
        struct buf out = {0};
        append_times(&contents, starts[i], 1);
        append_times(&contents, " ", 100000);
        size_t capacity =
            describe((struct stream){buf_text(&contents), 16, 0}, LAYOUT_DETECT, &out);
        assert_in_range(capacity, 1, 256);
        buf_free(&contents);
        buf_free(&out);
    }
}

static void a_value_ends_alike_in_one_piece_and_byte_by_byte(void **state)
{
    static const char *const parts[] = {"\"", "\"a]\"", "\"{ plain text \"", "{",     "[", "}", "]",
                                        "\\", "\n",     "1, 2, 3, ",         "[[[]]]"};
    random_seed(3);
    for (size_t round = 0; round < 20000; round++) {
        char bytes[1024] = "[[[";
        struct text text = {bytes, strlen(bytes)};
        for (size_t count = random_below(60); count > 0; count--) {
            const char *part = parts[random_below(COUNT_OF(parts))];
            text.size = (size_t)(stpcpy(bytes + text.size, part) - bytes);
        }
        struct extent whole = {0};
        struct extent bytewise = {0};
        size_t size = 0;
        while (size < text.size && !bytewise.complete) {
            const char padded[64] = {bytes[size++]};
            extent_measure(&bytewise, (struct text){padded, 1});
        }
        assert_int_equal(extent_measure(&whole, text), size);
        assert_int_equal(whole.depth, bytewise.depth);
        assert_int_equal(extent_is_closed(&whole), extent_is_closed(&bytewise));
    }
}

int split_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_lines),
        cmocka_unit_test(values),
        cmocka_unit_test(arrays),
        cmocka_unit_test(objects_may_share_a_line),
        cmocka_unit_test(zeros_before_a_message_are_skipped),
        cmocka_unit_test(gzip_is_read_to_its_last_byte),
        cmocka_unit_test(a_value_ends_alike_in_one_piece_and_byte_by_byte),
        cmocka_unit_test(other_encodings_are_named),
        cmocka_unit_test(a_read_error_gives_no_partial_message),
        cmocka_unit_test(memory_is_bounded_by_the_limit),
    };
    return cmocka_run_group_tests_name("split", tests, NULL, NULL);
}
