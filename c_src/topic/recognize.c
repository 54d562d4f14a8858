/* Inside a JSON string every quote has a backslash before it, so no user's text can pass for the
 * keys that are looked for here. */
#include "topic/recognize.h"

#include <errno.h>
#include <stdlib.h>

static bool take(struct text *rest, const char *prefix)
{
    bool found = text_starts_with(*rest, prefix);
    *rest = text_after(*rest, found ? strlen(prefix) : 0);
    return found;
}

/* Takes what comes before `end`, and `end` too. */
static bool take_until(struct text *rest, const char *end, struct text *taken)
{
    const char *at = memmem(rest->data, rest->size, end, strlen(end));
    if (at == NULL) {
        return false;
    }
    *taken = text_between(rest->data, at);
    *rest = text_after(*rest, taken->size + strlen(end));
    return true;
}

static bool take_integer(struct text *rest, int64_t *integer)
{
    char digits[sizeof "-9223372036854775808"] = "";
    memcpy(digits, rest->data, rest->size < sizeof digits ? rest->size : sizeof digits - 1);
    char *end = NULL;
    errno = 0;
    *integer = strtoll(digits, &end, 10);
    *rest = text_after(*rest, (size_t)(end - digits));
    return end > digits && errno == 0;
}

static bool take_origin(struct text *rest, struct origin *origin)
{
    return take(rest, "{\"topic\":\"") && take_until(rest, "\",\"partition\":", &origin->topic) &&
           take_integer(rest, &origin->partition) && take(rest, ",\"offset\":") &&
           take_integer(rest, &origin->offset);
}

static bool recognize_result(struct text rest, struct recognized *found)
{
    struct text type;
    found->kind = LINE_RESULT;
    if (!take_until(&rest, "\",\"timestamp\":", &type)) {
        return false;
    }
    found->has_timestamp = take_integer(&rest, &found->timestamp);
    const char *origin = memrchr(rest.data, '{', rest.size);
    rest = text_between(origin != NULL ? origin : rest.data, rest.data + rest.size);
    return take_origin(&rest, &found->origin) && text_is(rest, "}}");
}

bool recognize_line(struct text line, struct recognized *found)
{
    static const char *const endings[] = {[LINE_DEAD_LETTER] = ",\"stage\":\"parse\"}",
                                          [LINE_ADJUSTED] = ",\"action\":\"adjust\"}}",
                                          [LINE_DISCARDED] = ",\"action\":\"discard\"}}"};
    *found = (struct recognized){0};
    if (take(&line, "{\"type\":\"")) {
        return recognize_result(line, found);
    }
    for (found->kind = LINE_DEAD_LETTER; found->kind <= LINE_DISCARDED; found->kind++) {
        if (text_ends_with(line, endings[found->kind])) {
            return take_origin(&line, &found->origin);
        }
    }
    return false;
}

void shorten_dead_letter(struct buf *out, struct text letter)
{
    static const char error_key[] = ",\"error\":{";
    struct text rest = letter;
    struct text skipped;
    if (take_until(&rest, ",\"ts\":", &skipped)) {
        struct text origin = skipped;
        if (take_until(&rest, error_key, &skipped)) {
            buf_append(out, origin);
            buf_append_string(out, error_key);
            letter = rest;
        }
    }
    buf_append(out, letter);
    buf_append_byte(out, '\n');
}
