#include "schema/timestamp.h"

#include "json/number.h"

enum {
    SECONDS_A_DAY = 24 * 60 * 60,
    /* Of a time since 1970, from 2001 to 2286. */
    SECONDS_DIGITS = 10,
    MILLISECONDS_DIGITS = 13,
};

/* A time of day, or an offset from UTC. */
struct clock {
    int64_t hour;
    int64_t minute;
    int64_t second;
};

/* Each `take` moves `*rest` past what it reads, and leaves it alone if that is not there. */
static inline bool take(struct text *rest, const char *prefix)
{
    bool found = text_starts_with(*rest, prefix);
    *rest = text_after(*rest, found ? strlen(prefix) : 0);
    return found;
}

static inline bool take_digits(struct text *rest, size_t count, int64_t *value)
{
    if (rest->size < count) {
        return false;
    }
    int64_t sum = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        if (!is_digit(rest->data[i])) {
            return false;
        }
        sum = sum * 10 + (rest->data[i] - '0');
    }
    *value = sum;
    *rest = text_after(*rest, count);
    return true;
}

/* Two digits, behind a separator that the basic format leaves out. */
static inline bool take_part(struct text *rest, const char *separator, int64_t *value)
{
    struct text after = *rest;
    take(&after, separator);
    bool found = take_digits(&after, 2, value);
    *rest = found ? after : *rest;
    return found;
}

static size_t take_while(struct text *rest, bool (*fits)(char))
{
    size_t size = 0;
    while (size < rest->size && fits(rest->data[size])) {
        size++;
    }
    *rest = text_after(*rest, size);
    return size;
}

static int64_t take_milliseconds(struct text *rest)
{
    if (rest->size < 2 || !is_digit(rest->data[1]) || !(take(rest, ".") || take(rest, ","))) {
        return 0;
    }
    int64_t milliseconds = 0;
    for (int64_t weight = 100, digit = 0; take_digits(rest, 1, &digit); weight /= 10) {
        milliseconds += digit * weight;
    }
    return milliseconds;
}

static int64_t seconds_of(struct clock clock)
{
    return (clock.hour * 60 + clock.minute) * 60 + clock.second;
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_annotation_byte(char c)
{
    return is_capital(c) || (c >= 'a' && c <= 'z') || is_digit(c) ||
           (c != '\0' && strchr("/_+:=.-", c) != NULL);
}

/* Whether `rest` only names the zone whose offset came before it, as "[Europe/Prague]" and " CET"
 * do. Two letters would let in " PM" and " BC", which change the time. */
static bool only_names_zone(struct text rest)
{
    if (take(&rest, " ")) {
        size_t size = take_while(&rest, is_capital);
        return size >= 3 && size <= 5 && rest.size == 0;
    }
    while (take(&rest, "[")) {
        if (take_while(&rest, is_annotation_byte) == 0 || !take(&rest, "]")) {
            return false;
        }
    }
    return rest.size == 0;
}

/* Java writes an hour of one digit, but only after "GMT". */
static bool take_offset(struct text *rest, bool may_be_short, int64_t *seconds)
{
    struct clock offset = {0};
    bool is_west = take(rest, "-");
    if (!is_west && !take(rest, "+")) {
        return false;
    }
    if (!take_digits(rest, 2, &offset.hour) &&
        !(may_be_short && take_digits(rest, 1, &offset.hour))) {
        return false;
    }
    if (take_part(rest, ":", &offset.minute)) {
        take_part(rest, ":", &offset.second);
    }
    *seconds = is_west ? -seconds_of(offset) : seconds_of(offset);
    return offset.hour < 24 && offset.minute < 60 && offset.second < 60;
}

/* `zone` must be all that is left. An abbreviation alone is not enough: CST has three meanings, and
 * CET is also written for that zone's summer time. */
static bool read_zone(struct text zone, int64_t *seconds)
{
    *seconds = 0;
    take(&zone, " ");
    bool is_zulu = take(&zone, "Z") || take(&zone, "z");
    bool names_utc = !is_zulu && (take(&zone, "UTC") || take(&zone, "GMT"));
    if (is_zulu || (names_utc && (zone.size == 0 || zone.data[0] == '['))) {
        return zone.size == 0 || (zone.data[0] == '[' && only_names_zone(zone));
    }
    return take_offset(&zone, names_utc, seconds) && only_names_zone(zone);
}

/* Days since 1970. False when the calendar has no such day. */
static bool count_days(int64_t year, int64_t month, int64_t day, int64_t *days)
{
    static const int64_t days_before[] = {0,   31,  59,  90,  120, 151, 181,
                                          212, 243, 273, 304, 334, 365};
    enum {
        DAYS_BEFORE_1970 = 719528
    };
    if (month < 1 || month > 12) {
        return false;
    }
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int64_t earlier_leap_years = (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;
    *days = year * 365 + earlier_leap_years + days_before[month - 1] + (leap && month > 2) + day -
            1 - DAYS_BEFORE_1970;
    return day >= 1 && day <= days_before[month] - days_before[month - 1] + (leap && month == 2);
}

/* A leap second ends a UTC day, and counts as the second after it, as in POSIX. */
static bool time_exists(struct clock time, int64_t offset)
{
    return time.hour < 24 && time.minute < 60 &&
           (time.second < 60 ||
            (time.second == 60 && (seconds_of(time) - offset) % SECONDS_A_DAY == 0));
}

static const char *read_iso8601(struct text rest, int64_t *epoch_ms)
{
    int64_t year = 0;
    int64_t month = 0;
    int64_t day = 0;
    struct clock time = {0};
    if (!take_digits(&rest, 4, &year) || !take_part(&rest, "-", &month) ||
        !take_part(&rest, "-", &day) ||
        !(take(&rest, "T") || take(&rest, " ") || take(&rest, "t")) ||
        !take_digits(&rest, 2, &time.hour) || !take_part(&rest, ":", &time.minute)) {
        return "a string that is neither 13 digits nor such a time";
    }
    int64_t milliseconds = take_part(&rest, ":", &time.second) ? take_milliseconds(&rest) : 0;
    int64_t offset = 0;
    if (!read_zone(rest, &offset)) {
        return rest.size == 0 ? "a time with no zone"
                              : "a time whose zone is not Z, UTC or an offset such as +01:00";
    }
    int64_t days = 0;
    if (!count_days(year, month, day, &days) || !time_exists(time, offset)) {
        return "a date or time that does not exist";
    }
    *epoch_ms = (days * SECONDS_A_DAY + seconds_of(time) - offset) * 1000 + milliseconds;
    return NULL;
}

static bool looks_like_seconds(struct text number)
{
    return take_while(&number, is_digit) == SECONDS_DIGITS &&
           (!take(&number, ".") || take_while(&number, is_digit) > 0) && number.size == 0;
}

static const char *read_string(struct text text, int64_t *epoch_ms)
{
    struct text rest = text;
    if (text.size == MILLISECONDS_DIGITS && take_digits(&rest, MILLISECONDS_DIGITS, epoch_ms)) {
        return NULL;
    }
    const char *fault = read_iso8601(text, epoch_ms);
    return fault != NULL && looks_like_seconds(text) ? "a string that looks like seconds" : fault;
}

static const char *read_number(const struct tape *tape, const struct token *token,
                               int64_t *epoch_ms)
{
    switch (number_to_integer(token_source(tape, token), epoch_ms)) {
    case NUMBER_FITS:
        return NULL;
    case NUMBER_TOO_WIDE:
        return "a number outside 64 bits";
    case NUMBER_FRACTIONAL:
        break;
    }
    double number = number_float(tape, token);
    return number >= 1e9 && number < 1e10 ? "a fractional number that looks like seconds"
                                          : "a fractional number";
}

const char *timestamp_read(const struct tape *tape, const struct token *token, int64_t *epoch_ms)
{
    if (token->kind == TOKEN_INTEGER) {
        *epoch_ms = token->integer;
        return NULL;
    }
    return token->kind == TOKEN_STRING ? read_string(token_text(tape, token), epoch_ms)
                                       : read_number(tape, token, epoch_ms);
}
