#include "schema/cron.h"

#include "base/bounds.h"

#include <ctype.h>
#include <strings.h>

enum unit {
    SECOND,
    MINUTE,
    HOUR,
    DAY,
    MONTH,
    WEEKDAY,
    UNIT_COUNT
};

enum {
    NAME_SIZE = 3,
    SUNDAY = 7
};

static const struct part {
    int least;
    int most;
    const char *names;  /* three letters for each value from `least` on */
    const char *digits; /* the values, as a regular expression */
    const char *fault;
} parts[UNIT_COUNT] = {
    [SECOND] = {0, 59, "", "[0-5]?[0-9]", "a wrong second"},
    [MINUTE] = {0, 59, "", "[0-5]?[0-9]", "a wrong minute"},
    [HOUR] = {0, 23, "", "[01]?[0-9]|2[0-3]", "a wrong hour"},
    [DAY] = {1, 31, "", "0?[1-9]|[12][0-9]|3[01]", "a wrong day of the month"},
    [MONTH] = {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec", "0?[1-9]|1[0-2]", "a wrong month"},
    [WEEKDAY] = {0, SUNDAY, "sunmontuewedthufrisat", "0?[0-7]", "a wrong day of the week"},
};

static const char *const nicknames[] = {"@yearly", "@annually", "@monthly", "@weekly",
                                        "@daily",  "@midnight", "@hourly"};

static bool take_byte(struct text *rest, char byte)
{
    bool found = rest->size > 0 && rest->data[0] == byte;
    *rest = text_after(*rest, found);
    return found;
}

/* One or two digits. */
static bool take_number(struct text *rest, int least, int most, int *number)
{
    size_t count = 0;
    for (*number = 0; count < 2 && count < rest->size && is_digit(rest->data[count]); count++) {
        *number = *number * 10 + (rest->data[count] - '0');
    }
    *rest = text_after(*rest, count);
    return count > 0 && *number >= least && *number <= most;
}

static bool take_value(struct text *rest, const struct part *part, int *value)
{
    *value = part->least;
    for (const char *name = part->names; *name != '\0'; name += NAME_SIZE, ++*value) {
        if (rest->size >= NAME_SIZE && strncasecmp(rest->data, name, NAME_SIZE) == 0) {
            *rest = text_after(*rest, NAME_SIZE);
            return true;
        }
    }
    return take_number(rest, part->least, part->most, value);
}

static bool take_step(struct text *rest)
{
    int step = 0;
    return !take_byte(rest, '/') || take_number(rest, 1, 99, &step);
}

static bool take_item(struct text *rest, enum unit unit)
{
    int first = 0;
    int last = 0;
    if (((unit == DAY || unit == WEEKDAY) && take_byte(rest, '?')) ||
        (unit == DAY && take_byte(rest, 'L'))) {
        return true;
    }
    if (take_byte(rest, '*')) {
        return take_step(rest);
    }
    if (!take_value(rest, &parts[unit], &first)) {
        return false;
    }
    if (unit == WEEKDAY && take_byte(rest, 'L')) {
        return true;
    }
    if (unit == WEEKDAY && take_byte(rest, '#')) {
        return take_number(rest, 1, 5, &last);
    }
    if (take_byte(rest, '-') && !(take_value(rest, &parts[unit], &last) &&
                                  first <= (unit == WEEKDAY && last == 0 ? SUNDAY : last))) {
        return false;
    }
    return take_step(rest);
}

static bool is_part(struct text rest, enum unit unit)
{
    while (take_item(&rest, unit)) {
        if (!take_byte(&rest, ',')) {
            return rest.size == 0;
        }
    }
    return false;
}

/* Returns their count, which is past UNIT_COUNT when there are more. */
static size_t split_words(struct text rest, struct text words[UNIT_COUNT + 1])
{
    size_t count = 0;
    for (size_t i = 0; i < rest.size && count <= UNIT_COUNT; i++) {
        size_t start = i;
        while (i < rest.size && rest.data[i] != ' ' && rest.data[i] != '\t') {
            i++;
        }
        if (i > start) {
            words[count++] = (struct text){rest.data + start, i - start};
        }
    }
    return count;
}

const char *cron_check(struct text expression)
{
    struct text words[UNIT_COUNT + 1];
    size_t count = split_words(expression, words);
    if (count == 1 && text_index(words[0], nicknames, COUNT_OF(nicknames)) < COUNT_OF(nicknames)) {
        return NULL;
    }
    if (count != UNIT_COUNT && count != UNIT_COUNT - 1) {
        return "neither five nor six fields";
    }
    for (size_t i = 0; i < count; i++) {
        enum unit unit = (enum unit)(UNIT_COUNT - count + i);
        if (!is_part(words[i], unit)) {
            return parts[unit].fault;
        }
    }
    return NULL;
}

static void write_value_pattern(struct buf *out, const struct part *part)
{
    buf_append_format(out, "(%s", part->digits);
    for (size_t i = 0; part->names[i] != '\0'; i++) {
        buf_append_format(out, "%s[%c%c]", i % NAME_SIZE == 0 ? "|" : "", part->names[i],
                          toupper(part->names[i]));
    }
    buf_append_byte(out, ')');
}

static void write_item_pattern(struct buf *out, enum unit unit)
{
    buf_append_string(out, "(([*]|");
    write_value_pattern(out, &parts[unit]);
    buf_append_string(out, "(-");
    write_value_pattern(out, &parts[unit]);
    buf_append_string(out, ")?)(/(0?[1-9]|[1-9][0-9]))?");
    if (unit == WEEKDAY) {
        buf_append_string(out, "|[?]|");
        write_value_pattern(out, &parts[unit]);
        buf_append_string(out, "(L|#0?[1-5])");
    }
    buf_append_string(out, unit == DAY ? "|[?L])" : ")");
}

void cron_write_pattern(struct buf *out)
{
    buf_append_string(out, "^[ \\t]*(");
    for (size_t i = 0; i < COUNT_OF(nicknames); i++) {
        buf_append_format(out, "%s|", nicknames[i]);
    }
    for (enum unit unit = SECOND; unit < UNIT_COUNT; unit++) {
        buf_append_byte(out, '(');
        write_item_pattern(out, unit);
        buf_append_string(out, "(,");
        write_item_pattern(out, unit);
        buf_append_string(out, unit == WEEKDAY ? ")*)" : ")*[ \\t]+)");
        buf_append_string(out, unit == SECOND ? "?" : "");
    }
    buf_append_string(out, ")[ \\t]*$");
}
