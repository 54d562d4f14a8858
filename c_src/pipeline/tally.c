#include "pipeline/tally.h"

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
    memcpy(field->name, name.data, name.size);
    field->name_size = name.size;
    return &field->count;
}

void tally_message(struct tally *tally, const struct tape *tape, const struct message *message)
{
    tally->normalized++;
    for (size_t i = 0; i < message->dropped.size; i++) {
        ++*counter_for(tally, token_text(tape, tape_member(tape, &message->dropped, i)));
    }
}

void tally_error(struct tally *tally, const struct error *error)
{
    tally->rejected++;
    tally->rejected_by_code[error->code]++;
}
