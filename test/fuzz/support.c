#include "support.h"

#include "base/file.h"
#include "term/read.h"
#include "term/result.h"
#include "topic/envelope.h"
#include "topic/lines.h"
#include "json/scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void broken_promise(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

static const char *look_up(struct arena *arena, const char *name)
{
    (void)arena;
    return strcmp(name, "SET") == 0 ? "value" : NULL;
}

struct config *load_config_text(struct text text, struct error *error)
{
    char path[32];
    int fd = memfd_create("config", 0);
    require(fd >= 0 && file_write_all(fd, text));
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct config *config = config_load(path, look_up, error);
    require(close(fd) == 0);
    return config;
}

const struct config *shared_config(void)
{
    static const struct config *config = NULL;
    struct error error;
    if (config == NULL) {
        config = load_config_text(
            text_of("[pipelines.p]\ninput = in\ndefinition = json\nrouter = r\n"), &error);
    }
    require(config != NULL);
    return config;
}

struct text take_until(struct text *rest, const char *separator)
{
    const char *end = memmem(rest->data, rest->size, separator, strlen(separator));
    struct text taken = end != NULL ? text_between(rest->data, end) : *rest;
    *rest = text_after(*rest, taken.size + (end != NULL ? strlen(separator) : 0));
    return taken;
}

void require_json(struct text json)
{
    struct tape tape = {0};
    struct error error;
    /* Our own lines wrap a message, which may be as deep as the scanner allows. */
    require(scan_json(&tape, json, &error) || error.code == ERROR_TOO_DEEP);
    tape_free(&tape);
}

void require_harmless(const char *string)
{
    require(text_is_utf8(text_of(string)));
    for (struct text rest = text_of(string); rest.size > 0;) {
        uint32_t c = utf8_take(&rest);
        require(c >= ' ' && (c < 0x7F || c >= 0xA0));
    }
}

static void require_terms(struct text bytes)
{
    struct text term;
    while (bytes.size > 0) {
        require(etf_read_term(&bytes, &term));
    }
}

static void exercise_letter(struct text raw, const struct error *error, struct buf *json)
{
    struct envelope_reader reader = {0};
    struct record record = {.payload = raw, .origin = {.topic = text_of("in")}};
    struct error unused;
    require_harmless(error->message);
    require(error->offset == NO_OFFSET || error->offset <= raw.size);
    write_dead_letter(json, &record, error, (struct attempt){0});
    require(envelope_read(&reader, buf_text(json), &record, &unused) &&
            text_equal(record.payload, raw));
    envelope_reader_free(&reader);
}

void exercise(const struct normalizer *normalizer, struct text raw)
{
    struct tape tape = {0};
    struct buf json = {0};
    struct buf terms = {0};
    struct message message;
    struct error error;
    if (normalize(normalizer, &tape, raw, &message, &error)) {
        write_result_line(&json, &tape, &message, NULL, NULL);
        etf_message(&terms, normalizer, &tape, &message, NULL, NULL);
        etf_message_row(&terms, normalizer, &tape, &message);
    } else {
        exercise_letter(raw, &error, &json);
        etf_error(&terms, &error);
    }
    require(memchr(json.data, '\n', json.size) == json.data + json.size - 1);
    require_json(buf_text(&json));
    require_terms(buf_text(&terms));
    buf_free(&terms);
    buf_free(&json);
    tape_free(&tape);
}
