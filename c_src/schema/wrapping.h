/* What producers put around a message by design or by mistake, and errors that name it. */
#pragma once

#include "base/error.h"
#include "json/tape.h"

/* A schema registry's serializer writes a zero, and then the schema's id in four bytes. */
enum {
    REGISTRY_HEADER_SIZE = 5
};

/* 0 for a payload with no such header. JSON starts with a zero only in UTF-16. */
static inline size_t registry_header_size(struct text payload)
{
    bool has_header = payload.size >= REGISTRY_HEADER_SIZE && payload.data[0] == '\0' &&
                      text_foreign_format(payload) == NULL;
    return has_header ? REGISTRY_HEADER_SIZE : 0;
}

/* Whether the scanned object is the one that Kafka Connect's JSON converter writes. */
bool wrapping_is_connect(const struct tape *tape);

/* What a root that is no object is, worded to follow "found". */
const char *wrapping_describe_root(const struct tape *tape) __attribute__((cold));

/* Each rewords an error whose cause it knows, and changes nothing else about it. One is for bytes
 * that failed a scan from `header_size` on, and the other for an object that the schema rejected.
 */
void wrapping_explain_bytes(struct text raw, size_t header_size, struct error *error)
    __attribute__((cold));
void wrapping_explain_object(const struct tape *tape, struct error *error) __attribute__((cold));
