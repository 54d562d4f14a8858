/* The stored form of positions: a flat JSON object of integers, with a version. */
#pragma once

#include "base/buf.h"

struct field_slot {
    const char *name;
    int64_t *value;
    bool *is_present; /* NULL for a field that is required */
};

void fields_write(struct buf *out, const struct field_slot *slots, size_t count);

/* False when the text is not such an object, or is of another version. */
bool fields_read(struct text json, const struct field_slot *slots, size_t count);
