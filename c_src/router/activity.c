#include "router/activity.h"

#include "base/base64.h"
#include "topic/lines.h"
#include "json/scan.h"
#include "json/write.h"

/* Rewrites the end of the activity's JSON, from `start` on, without white space or repeated keys.
 */
static void tidy_from(struct activity *activity, size_t start)
{
    struct buf *json = &activity->json;
    struct error error;
    json->failed =
        json->failed || !scan_json(&activity->tape, text_after(buf_text(json), start), &error);
    if (!json->failed) {
        json->size = start;
        write_json_value(json, &activity->tape, activity->tape.tokens);
    }
}

static void write_header(struct buf *out, struct text name, struct text value)
{
    name = name.data != NULL ? name : text_of("");
    struct shown shown;
    if (!text_is_utf8(name)) {
        shown = text_show(name);
        name = text_of(shown.string);
    }
    write_json_string(out, name);
    if (value.data == NULL) {
        buf_append_string(out, ":null");
    } else if (text_is_utf8(value)) {
        buf_append_byte(out, ':');
        write_json_string(out, value);
    } else {
        buf_append_string(out, ":{\"base64\":\"");
        base64_encode(out, value);
        buf_append_string(out, "\"}");
    }
}

static void write_attributes(struct activity *activity, const struct record *record)
{
    struct buf *out = &activity->json;
    size_t start = out->size;
    buf_append_byte(out, '{');
    for (size_t i = 0; i < record->header_text_count; i += 2) {
        buf_append_string(out, i > 0 ? "," : "");
        write_header(out, record->headers[i], record->headers[i + 1]);
    }
    buf_append_byte(out, '}');
    if (record->header_text_count > 2) {
        tidy_from(activity, start);
    }
}

void activity_prepare(struct activity *activity, const struct match_input *input)
{
    struct buf *out = &activity->json;
    out->size = 0;
    buf_append_string(out, ",\"topicName\":\"");
    buf_append(out, input->topic);
    buf_append_string(out, "\",\"activityMsg\":{\"messageAttributes\":");
    write_attributes(activity, input->record);
    buf_append_string(out, ",\"message\":");
    size_t start = out->size;
    buf_append(out, token_source(input->tape, input->tape->tokens));
    if (!input->tape->compact) {
        tidy_from(activity, start);
    }
    buf_append_string(out, "},\"origin\":{");
    write_origin_fields(out, &input->record->origin);
    buf_append_string(out, "},\"additionalData\":");
}

void activity_write(struct buf *out, struct text shared, const struct receiver *receiver,
                    int64_t now)
{
    buf_append_string(out, "{\"receiverTag\":");
    write_json_string(out, receiver->tag);
    buf_append_string(out, ",\"uniqueId\":");
    write_json_string(out, receiver->id);
    buf_append(out, shared);
    buf_append(out, receiver->additional_data);
    buf_append_string(out, ",\"time\":");
    buf_append_decimal(out, now);
    buf_append_string(out, "}\n");
}

void activity_free(struct activity *activity)
{
    buf_free(&activity->json);
    tape_free(&activity->tape);
}
