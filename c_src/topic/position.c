#include "topic/position.h"

#include <stdarg.h>
#include <stdio.h>

/* No pipeline's name has these signs. librdkafka wants a group even where none is used. */
const struct owner_names owner_names[] = {[OWNER_NONE] = {"", "@", ""},
                                          [OWNER_RUN] = {"run", "", ""},
                                          [OWNER_REPLAY] = {"replay", "+replay", " --replay"},
                                          [OWNER_GROUP] = {"@", "@", " --group "},
                                          [OWNER_CONTROL] = {"control", "+control", " --control"}};

/* FNV-1a without its lowest bit. Positions store it, so it must never change. */
int64_t digest_before(struct text bytes)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = bytes.size > DIGEST_BYTES ? bytes.size - DIGEST_BYTES : 0; i < bytes.size;
         i++) {
        hash = (hash ^ (unsigned char)bytes.data[i]) * UINT64_C(0x100000001b3);
    }
    return (int64_t)(hash >> 1);
}

static json_t *integer_if(bool is_present, int64_t value)
{
    return is_present ? json_integer(value) : NULL;
}

json_t *position_to_json(const struct position *position, bool with_offset)
{
    bool has_last = position->watermark.has_last;
    json_t *json = json_pack("{si so* so* so*}", "version", STORED_FORMAT_VERSION, "offset",
                             integer_if(with_offset, position->offset.value), "digest",
                             integer_if(with_offset, position->offset.digest), "last_timestamp",
                             integer_if(has_last, position->watermark.last));
    if (json_object_size(json) != 1U + 2U * with_offset + has_last) {
        json_decref(json);
        return NULL;
    }
    return json;
}

bool position_from_json(json_t *json, bool with_offset, struct position *position)
{
    int version = 0;
    json_int_t offset = position->offset.value;
    json_int_t digest = position->offset.digest;
    json_int_t last = 0;
    if (json_unpack(json, "{si s?I}", "version", &version, "last_timestamp", &last) != 0 ||
        version != STORED_FORMAT_VERSION ||
        (with_offset && json_unpack(json, "{sI sI}", "offset", &offset, "digest", &digest) != 0)) {
        return false;
    }
    *position = (struct position){{offset, digest},
                                  {json_object_get(json, "last_timestamp") != NULL, last}};
    return true;
}

void error_position_lost(struct error *error, const struct position_owner *owner,
                         const char *format, ...)
{
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (owner->kind == OWNER_NONE) {
        error_fail(error, "%s", cause);
    } else {
        error_fail(error,
                   "%s; to read all that is there now, or with --to end to skip it, use loadnorm "
                   "position reset %s%s%s",
                   cause, owner->pipeline, owner_names[owner->kind].option, owner_group(owner));
    }
    error->code = ERROR_POSITION_LOST;
}
