#include "schema/timestamp.h"

#include "json/number.h"

enum {
    MINUTES_A_DAY = 24 * 60
};

/* Takes the start of `*rest` when it fits `pattern`, in which 9 is any digit. */
static bool take(struct text *rest, const char *pattern)
{
    size_t size = strlen(pattern);
    if (rest->size < size) {
        return false;
    }
    for (size_t i = 0; i < size; i++) {
        if (pattern[i] == '9' ? !is_digit(rest->data[i]) : pattern[i] != rest->data[i]) {
            return false;
        }
    }
    *rest = text_after(*rest, size);
    return true;
}

static int64_t digits_at(const char *at, size_t count)
{
    int64_t value = 0;
    for (size_t i = 0; i < count; i++) {
        value = value * 10 + (at[i] - '0');
    }
    return value;
}

static int64_t take_milliseconds(struct text *rest)
{
    const char *point = rest->data;
    if (!take(rest, ".9")) {
        return 0;
    }
    int64_t milliseconds = digits_at(point + 1, 1) * 100;
    for (int64_t weight = 10; take(rest, "9"); weight /= 10) {
        milliseconds += digits_at(rest->data - 1, 1) * weight;
    }
    return milliseconds;
}

/* `zone` must be all that is left. */
static bool read_zone(struct text zone, int64_t *minutes)
{
    const char *at = zone.data;
    if (take(&zone, "+99:99") || take(&zone, "-99:99")) {
        int64_t hour = digits_at(at + 1, 2);
        int64_t minute = digits_at(at + 4, 2);
        *minutes = (*at == '-' ? -1 : 1) * (hour * 60 + minute);
        return zone.size == 0 && hour < 24 && minute < 60;
    }
    *minutes = 0;
    return text_is(zone, "Z") || text_is(zone, "z");
}

/* Days since 1970 of the "YYYY-MM-DD" at `at`. False when the calendar has no such day. */
static bool read_date(const char *at, int64_t *days)
{
    static const int64_t days_before[] = {0,   31,  59,  90,  120, 151, 181,
                                          212, 243, 273, 304, 334, 365};
    enum {
        DAYS_BEFORE_1970 = 719528
    };
    int64_t year = digits_at(at, 4);
    int64_t month = digits_at(at + 5, 2);
    int64_t day = digits_at(at + 8, 2);
    if (month < 1 || month > 12) {
        return false;
    }
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int64_t earlier_leap_years = (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;
    *days = year * 365 + earlier_leap_years + days_before[month - 1] + (leap && month > 2) + day -
            1 - DAYS_BEFORE_1970;
    return day >= 1 && day <= days_before[month] - days_before[month - 1] + (leap && month == 2);
}

static const char *read_rfc3339(struct text text, int64_t *epoch_ms)
{
    struct text rest = text;
    if (!take(&rest, "9999-99-99") || !(take(&rest, "T") || take(&rest, "t") || take(&rest, " ")) ||
        !take(&rest, "99:99:99")) {
        return "a string that is neither 13 digits nor such a time";
    }
    int64_t milliseconds = take_milliseconds(&rest);
    int64_t zone = 0;
    if (!read_zone(rest, &zone)) {
        return rest.size == 0 ? "a time with no zone" : "a time whose zone is not Z or like +01:00";
    }
    int64_t hour = digits_at(text.data + 11, 2);
    int64_t minute = digits_at(text.data + 14, 2);
    int64_t second = digits_at(text.data + 17, 2);
    int64_t utc_minute = hour * 60 + minute - zone;
    /* A leap second ends a UTC day, and counts as the second after it, as in POSIX. */
    bool is_leap_second = second == 60 && (utc_minute + 1) % MINUTES_A_DAY == 0;
    int64_t days = 0;
    if (!read_date(text.data, &days) || hour > 23 || minute > 59 ||
        (second > 59 && !is_leap_second)) {
        return "a date or time that does not exist";
    }
    *epoch_ms = ((days * MINUTES_A_DAY + utc_minute) * 60 + second) * 1000 + milliseconds;
    return NULL;
}

static const char *read_string(struct text text, int64_t *epoch_ms)
{
    struct text rest = text;
    if (take(&rest, "9999999999999") && rest.size == 0) {
        *epoch_ms = digits_at(text.data, text.size);
        return NULL;
    }
    return read_rfc3339(text, epoch_ms);
}

const char *timestamp_read(const struct tape *tape, const struct token *token, int64_t *epoch_ms)
{
    static const char *const number_faults[] = {
        [NUMBER_FITS] = NULL,
        [NUMBER_FRACTIONAL] = "a fractional number",
        [NUMBER_TOO_WIDE] = "a number outside 64 bits",
    };
    if (token->kind == TOKEN_INTEGER) {
        *epoch_ms = token->integer;
        return NULL;
    }
    if (token->kind == TOKEN_STRING) {
        return read_string(token_text(tape, token), epoch_ms);
    }
    return number_faults[number_to_integer(token_source(tape, token), epoch_ms)];
}
