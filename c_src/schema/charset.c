#include "schema/charset.h"

#include <ctype.h>

static bool is_other_notation(struct text source)
{
    for (size_t i = 0; i + 1 < source.size; i++) {
        if ((source.data[i] == '\\' && isalpha((unsigned char)source.data[i + 1])) ||
            (text_starts_with(text_after(source, i), ", ") && i + 3 < source.size &&
             source.data[i + 3] == '-')) {
            return true;
        }
    }
    return source.size > 2 && (source.data[0] == '[' || source.data[0] == '^');
}

/* Such as `.-_`, which means three signs and takes in the digits and capitals. */
static bool is_accident(struct code_range range)
{
    return range.first < range.last && range.last < '~' &&
           !(isalnum((int)range.first) && isalnum((int)range.last));
}

const char *charset_parse(struct charset *set, struct code_range *ranges, struct text source)
{
    if (source.size == 0 || is_other_notation(source)) {
        return "expected characters and ranges with nothing between, such as a-z0-9_, and no "
               "regular expression";
    }
    *set = (struct charset){.ranges = ranges};
    while (source.size > 0) {
        struct code_range *range = &ranges[set->range_count++];
        range->first = range->last = utf8_take(&source);
        if (source.size > 1 && source.data[0] == '-') {
            source = text_after(source, 1);
            range->last = utf8_take(&source);
        }
        if (range->last < range->first || is_accident(*range)) {
            return "a range of characters runs backwards or between signs; for a \"-\" itself, put "
                   "it last";
        }
        for (uint32_t code = range->first; code <= range->last && code < 0x80; code++) {
            set->has_byte[code] = true;
        }
    }
    return NULL;
}

static bool has_code(const struct charset *set, uint32_t code)
{
    for (size_t i = 0; i < set->range_count; i++) {
        if (code >= set->ranges[i].first && code <= set->ranges[i].last) {
            return true;
        }
    }
    return false;
}

bool charset_covers(const struct charset *set, struct text utf8)
{
    while (utf8.size > 0) {
        if (set->has_byte[(unsigned char)utf8.data[0]]) {
            utf8 = text_after(utf8, 1);
        } else if (!has_code(set, utf8_take(&utf8))) {
            return false;
        }
    }
    return true;
}
