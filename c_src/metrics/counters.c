#include "metrics/counters.h"

#include <inttypes.h>

static uint64_t *counter_for(struct tally *tally, struct text name)
{
    for (size_t i = 0; i < tally->dropped_names; i++) {
        if (text_equal(dropped_field_name(&tally->dropped[i]), name)) {
            return &tally->dropped[i].count;
        }
    }
    if (tally->dropped_names == TALLY_NAMES || name.size > TALLY_NAME_BYTES) {
        return &tally->dropped_others;
    }
    struct dropped_field *field = &tally->dropped[tally->dropped_names++];
    *field = (struct dropped_field){.name_size = name.size};
    memcpy(field->name, name.data, name.size);
    return &field->count;
}

void tally_dropped(struct tally *tally, struct text name)
{
    ++*counter_for(tally, name);
}

void tally_message(struct tally *tally, const struct tape *tape, const struct message *message)
{
    tally->normalized++;
    for (const struct token *key = NULL; (key = message_next_dropped(message, key)) != NULL;) {
        tally_dropped(tally, token_text(tape, key));
    }
}

void tally_error(struct tally *tally, const struct error *error)
{
    tally->rejected++;
    tally->rejected_by_code[error->code]++;
}

static void move(uint64_t *into, uint64_t *from)
{
    *into += *from;
    *from = 0;
}

void tally_move(struct tally *into, struct tally *from)
{
    move(&into->normalized, &from->normalized);
    move(&into->rejected, &from->rejected);
    for (size_t code = 0; code < ERROR_CODE_COUNT; code++) {
        move(&into->rejected_by_code[code], &from->rejected_by_code[code]);
    }
    move(&into->tombstones, &from->tombstones);
    move(&into->adjusted, &from->adjusted);
    move(&into->discarded, &from->discarded);
    move(&into->undelivered, &from->undelivered);
    move(&into->unmatched, &from->unmatched);
    move(&into->routed, &from->routed);
    move(&into->routes_refused, &from->routes_refused);
    for (size_t i = 0; i < from->dropped_names; i++) {
        *counter_for(into, dropped_field_name(&from->dropped[i])) += from->dropped[i].count;
    }
    from->dropped_names = 0;
    move(&into->dropped_others, &from->dropped_others);
}

static void describe_count(struct buf *out, uint64_t count, const char *what)
{
    if (count > 0) {
        buf_append_format(out, ", %" PRIu64 " %s", count, what);
    }
}

void tally_describe(const struct tally *tally, struct buf *out)
{
    buf_append_format(out, "%" PRIu64 " normalized, %" PRIu64 " rejected", tally->normalized,
                      tally->rejected);
    const char *separator = " (";
    for (size_t code = 0; code < ERROR_CODE_COUNT; code++) {
        if (tally->rejected_by_code[code] > 0) {
            buf_append_format(out, "%s%" PRIu64 " %s", separator, tally->rejected_by_code[code],
                              error_code_name((enum error_code)code));
            separator = ", ";
        }
    }
    buf_append_string(out, tally->rejected > 0 ? ")" : "");
    describe_count(out, tally->adjusted, "adjusted");
    describe_count(out, tally->discarded, "discarded");
    describe_count(out, tally->undelivered, "refused by the output");
    describe_count(out, tally->routed, "routed");
    describe_count(out, tally->routes_refused, "refused by a rule's topic");
    describe_count(out, tally->unmatched, "matched no rule");
    describe_count(out, tally->tombstones, "skipped for a null payload");
}
