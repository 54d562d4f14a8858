#include "topic/fields.h"

#include "json/scan.h"

#include <inttypes.h>

enum {
    VERSION = 1
};

void fields_write(struct buf *out, const struct field_slot *slots, size_t count)
{
    buf_append_format(out, "{\"version\":%d", VERSION);
    for (const struct field_slot *slot = slots; slot < slots + count; slot++) {
        if (slot->is_present == NULL || *slot->is_present) {
            buf_append_format(out, ",\"%s\":%" PRId64, slot->name, *slot->value);
        }
    }
    buf_append_byte(out, '}');
}

static bool read_field(const struct tape *tape, const struct field_slot *slot)
{
    const struct token *key = tape_find_key(tape, tape->tokens, text_of(slot->name));
    if (slot->is_present != NULL) {
        *slot->is_present = key != NULL;
    }
    if (key == NULL || key[1].kind != TOKEN_INTEGER) {
        return key == NULL && slot->is_present != NULL;
    }
    *slot->value = key[1].integer;
    return true;
}

bool fields_read(struct text json, const struct field_slot *slots, size_t count)
{
    struct tape tape = {0};
    struct error error;
    int64_t version = 0;
    bool is_read = scan_json(&tape, json, &error) && tape.tokens->kind == TOKEN_OBJECT &&
                   read_field(&tape, &(struct field_slot){"version", &version, NULL}) &&
                   version == VERSION;
    for (size_t i = 0; is_read && i < count; i++) {
        is_read = read_field(&tape, &slots[i]);
    }
    tape_free(&tape);
    return is_read;
}
