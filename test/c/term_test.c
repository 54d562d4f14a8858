#include "support.h"

#include "base/bounds.h"
#include "term/read.h"
#include "term/write.h"

static void a_term_cut_anywhere_is_refused(void **state)
{
    struct buf term = {0};
    etf_tuple(&term, 4);
    etf_atom(&term, "parse");
    etf_big_integer(&term, LITERAL("-123456789012345678901234567890"));
    etf_write(&term, ERL_NEW_PID_EXT, 0, 0, LITERAL("w\3a@b\0\0\0\1\0\0\0\2\0\0\0\3"));
    etf_map(&term, 1);
    etf_float(&term, 1.5);
    etf_list(&term, 1);
    etf_binary(&term, LITERAL("bytes"));
    etf_list_end(&term);
    for (size_t size = 0; size <= term.size; size++) {
        struct text rest = against_guard_page((struct text){term.data, size});
        struct text read;
        assert_int_equal(etf_read_term(&rest, &read), size == term.size);
    }
    buf_free(&term);
}

static void integers_are_read_as_far_as_they_fit(void **state)
{
    static const int64_t values[] = {0,         255,      256, -1, INT32_MIN, INT64_C(1) << 31,
                                     INT64_MAX, INT64_MIN};
    struct buf terms = {0};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        etf_integer(&terms, values[i]);
    }
    etf_big_integer(&terms, LITERAL("9223372036854775808"));
    etf_big_integer(&terms, LITERAL("18446744073709551617"));
    struct text rest = buf_text(&terms);
    int64_t value = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        assert_true(etf_read_integer(&rest, &value) && value == values[i]);
    }
    assert_false(etf_read_integer(&rest, &value));
    assert_false(etf_read_integer(&rest, &value));
    buf_free(&terms);
}

static void random_bytes_are_never_read_past(void **state)
{
    random_seed(7);
    struct buf scratch = {0};
    size_t whole_terms = 0;
    for (int round = 0; round < 200000; round++) {
        char bytes[24];
        size_t size = random_below(sizeof bytes);
        for (size_t i = 0; i < size; i++) {
            bytes[i] = (char)(random_below(2) ? 70 + random_below(52) : random_below(3));
        }
        struct text rest = against_guard_page((struct text){bytes, size});
        struct text term;
        struct text flat;
        if (etf_read_term(&rest, &term)) {
            whole_terms++;
            assert_int_equal(term.size + rest.size, size);
            assert_true(!etf_flatten(term, &scratch, &flat) || flat.size < term.size);
        }
    }
    assert_true(whole_terms > 1000);
    buf_free(&scratch);
}

static void iodata_may_be_a_million_deep(void **state)
{
    enum {
        DEPTH = 1000000
    };
    struct buf term = {0};
    struct buf scratch = {0};
    for (size_t i = 0; i < DEPTH; i++) {
        etf_list(&term, 1);
    }
    etf_integer(&term, 'x');
    append_times(&term, (char[]){ERL_NIL_EXT, '\0'}, DEPTH);
    struct text flat;
    assert_true(etf_flatten(buf_text(&term), &scratch, &flat));
    assert_text(flat, "x");
    buf_free(&term);
    buf_free(&scratch);
}

int term_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_term_cut_anywhere_is_refused),
        cmocka_unit_test(integers_are_read_as_far_as_they_fit),
        cmocka_unit_test(random_bytes_are_never_read_past),
        cmocka_unit_test(iodata_may_be_a_million_deep),
    };
    return cmocka_run_group_tests_name("term", tests, NULL, NULL);
}
