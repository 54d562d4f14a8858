#include "json/escape.h"

#include "json/fault.h"
#include "json/vector.h"

enum {
    UNICODE_ESCAPE_SIZE = sizeof "\\u0000" - 1,
    HIGH_SURROGATE = 0xD800,
    LOW_SURROGATE = 0xDC00,
    SURROGATE_END = 0xE000,
    IS_HEX = 0x10,
};

static const char simple_escapes[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* A digit's value, plus IS_HEX. */
static const uint8_t hex_digits[256] = {
    ['0'] = 0x10, ['1'] = 0x11, ['2'] = 0x12, ['3'] = 0x13, ['4'] = 0x14, ['5'] = 0x15,
    ['6'] = 0x16, ['7'] = 0x17, ['8'] = 0x18, ['9'] = 0x19, ['a'] = 0x1A, ['b'] = 0x1B,
    ['c'] = 0x1C, ['d'] = 0x1D, ['e'] = 0x1E, ['f'] = 0x1F, ['A'] = 0x1A, ['B'] = 0x1B,
    ['C'] = 0x1C, ['D'] = 0x1D, ['E'] = 0x1E, ['F'] = 0x1F,
};

/* The value of the \uXXXX at `at`, or -1 when a digit is wrong. */
static inline int32_t code_unit(const char *at)
{
    const unsigned char *digits = (const unsigned char *)at + 2;
    int32_t a = hex_digits[digits[0]];
    int32_t b = hex_digits[digits[1]];
    int32_t c = hex_digits[digits[2]];
    int32_t d = hex_digits[digits[3]];
    if ((a & b & c & d & IS_HEX) == 0) {
        return -1;
    }
    return (a & 15) << 12 | (b & 15) << 8 | (c & 15) << 4 | (d & 15);
}

static const char *fault_hex_digit(const struct tape *tape, const char *at, struct error *error)
{
    for (at += 2; hex_digits[(unsigned char)*at] != 0;) {
        at++;
    }
    return fault_syntax(tape, at, "four hexadecimal digits after \\u", error);
}

static inline const char *decode_unicode(const struct tape *tape, const char *at, char **out,
                                         struct error *error)
{
    int32_t unit = code_unit(at);
    if (unit < 0) {
        return fault_hex_digit(tape, at, error);
    }
    const char *next = at + UNICODE_ESCAPE_SIZE;
    if (unit >= HIGH_SURROGATE && unit < SURROGATE_END) {
        int32_t low = next[0] == '\\' && next[1] == 'u' ? code_unit(next) : -1;
        if (unit >= LOW_SURROGATE || low < LOW_SURROGATE || low >= SURROGATE_END) {
            error_set(error, ERROR_INVALID_JSON, (size_t)(at - tape->source),
                      "Expected a whole surrogate pair, found %.6s alone.", at);
            return NULL;
        }
        unit = 0x10000 + ((unit - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
        next += UNICODE_ESCAPE_SIZE;
    }
    *out = utf8_put(*out, (uint32_t)unit);
    return next;
}

static inline const char *decode_escape(const struct tape *tape, const char *at, char **out,
                                        struct error *error)
{
    if (at[1] == 'u') {
        return decode_unicode(tape, at, out, error);
    }
    char decoded = simple_escapes[(unsigned char)at[1]];
    if (decoded == '\0') {
        return fault_syntax(tape, at + 1, "one of \" \\ / b f n r t u after a backslash", error);
    }
    *(*out)++ = decoded;
    return at + 2;
}

static const char *fault_control(const struct tape *tape, const char *at, struct error *error)
{
    if (at == tape->source + tape->source_size || *at == '\n' || *at == '\r') {
        return fault_syntax(tape, at, "the closing quote of a string", error);
    }
    return fault_content(tape, (struct text){at, 1}, "a control character to be escaped", error);
}

_Static_assert((int)STOPS_WINDOW <= (int)TAPE_PADDING, "a window may start at the source's end");

/* Decodes the escapes that start in the next STOPS_WINDOW bytes, and the text between them, up to
 * a quote or control character. Finding them all at once spares a search, or a mispredicted guess,
 * for each one. Every copy takes a whole window, and the next one overwrites the excess. */
static inline const char *decode_window(const struct tape *tape, const char *at, char **out,
                                        struct error *error)
{
    const char *window = at;
    uint64_t stops = string_stops(window) | UINT64_C(1) << STOPS_WINDOW;
    do {
        const char *stop = window + __builtin_ctzll(stops);
        memcpy(*out, at, STOPS_WINDOW);
        *out += stop - at;
        if (*stop != '\\') {
            return stop;
        }
        at = decode_escape(tape, stop, out, error);
    } while (at != NULL && (stops &= UINT64_MAX << (at - window)) != 0);
    return at;
}

/* Text is never longer than its source, so each string has room at its own shifted offset. */
const char *escape_decode_string(const struct tape *tape, struct token *token, struct error *error)
{
    const char *at = tape->source + token->start + 1;
    char *text = tape->source + token->start + 1 + tape->unescaped_shift;
    char *out = text;
    do {
        at = decode_window(tape, at, &out, error);
        if (at == NULL) {
            return NULL;
        }
    } while (*at != '"' && (unsigned char)*at >= 0x20);
    token->flags = TOKEN_ESCAPED;
    token->size = (uint32_t)(out - text);
    return *at == '"' ? at : fault_control(tape, at, error);
}
