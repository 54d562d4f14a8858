#include "serve/request.h"

#include "base/bounds.h"
#include "term/read.h"
#include "term/result.h"
#include "term/write.h"

enum verb {
    PARSE,
    PARSE_MANY,
    PARSE_ROWS,
    VERB_COUNT
};

static const char *const verbs[VERB_COUNT] = {"parse", "parse_many", "parse_rows"};

struct call {
    struct responder *responder;
    struct buf *out;
    size_t reply_start;
    enum verb verb;
    /* When it is NULL, every message gets `error`. */
    const struct normalizer *normalizer;
    struct error error;
};

void respond_bad_request(const char *expected, const char *found, struct buf *out)
{
    struct error error;
    error_set(&error, ERROR_BAD_REQUEST, NO_OFFSET, "Expected %s, found %s.", expected, found);
    etf_error(out, &error);
}

void respond_too_large(size_t size, struct buf *out)
{
    struct error error;
    error_too_large(&error, "a request", size, MAX_REQUEST_BYTES);
    etf_error(out, &error);
}

static bool read_verb(struct text *rest, enum verb *verb)
{
    struct term_head head;
    if (!etf_read_tuple(rest, 3) || !etf_read_head(rest, &head) || head.kind != TERM_ATOM) {
        return false;
    }
    *verb = (enum verb)text_index(head.bytes, verbs, VERB_COUNT);
    return *verb < VERB_COUNT;
}

/* A pipeline's name, nil, or {:schema, name}. */
static bool read_selector(struct text *rest, struct selector *selector)
{
    struct term_head head;
    if (!etf_read_head(rest, &head)) {
        return false;
    }
    if (head.kind == TERM_ATOM) {
        *selector = (struct selector){.name = text_of(DEFAULT_SCHEMA)};
        return text_is(head.bytes, "nil");
    }
    selector->is_pipeline = head.kind != TERM_TUPLE;
    if (head.kind == TERM_TUPLE &&
        !(head.children == 2 && etf_read_atom(rest, "schema") && etf_read_head(rest, &head))) {
        return false;
    }
    selector->name = head.bytes;
    return head.kind == TERM_BINARY;
}

static bool normalize_term(struct call *call, struct text term, struct message *message)
{
    struct responder *responder = call->responder;
    struct text raw;
    if (etf_flatten(term, &responder->scratch, &raw)) {
        return normalize(call->normalizer, &responder->tape, raw, message, &call->error);
    }
    if (responder->scratch.failed) {
        error_out_of_memory(&call->error);
    } else {
        error_not_iodata(&call->error);
    }
    buf_free(&responder->scratch);
    return false;
}

static void answer_one(struct call *call, struct text term)
{
    struct message message;
    const struct tape *tape = &call->responder->tape;
    if (call->normalizer == NULL || !normalize_term(call, term, &message)) {
        etf_error(call->out, &call->error);
    } else if (call->verb == PARSE_ROWS) {
        etf_message_row(call->out, call->normalizer, tape, &message);
    } else {
        etf_tuple(call->out, 2);
        etf_atom(call->out, "ok");
        etf_message(call->out, call->normalizer, tape, &message, NULL);
    }
}

/* Rows come in {Module, Names, Rows}. */
static void begin_rows(const struct call *call)
{
    etf_tuple(call->out, 3);
    if (call->normalizer != NULL) {
        etf_atom_text(call->out, call->normalizer->module);
        etf_names(call->out, call->normalizer->schema);
    } else {
        etf_atom(call->out, "nil");
        etf_tuple(call->out, 0);
    }
}

static size_t reply_size(const struct call *call)
{
    return call->out->size - call->reply_start;
}

/* Answers `count` terms from `*rest`, unless the reply grows past its limit first. */
static void answer_each(struct call *call, struct text *rest, uint64_t count)
{
    const struct responder *responder = call->responder;
    size_t size = rest->size;
    size_t next_notice = MIB;
    for (; count > 0 && reply_size(call) <= MAX_REPLY_BYTES && !call->out->failed; count--) {
        struct text term;
        answer_one(call, etf_read_term(rest, &term) ? term : text_of(""));
        size_t work = size - rest->size + reply_size(call);
        if (work >= next_notice && responder->while_busy != NULL) {
            responder->while_busy(responder->context);
            next_notice = work + MIB;
        }
    }
}

/* Counts the elements of a proper list and leaves `*rest` at the first. A list of bytes is left
 * with nothing to read, since none of its elements is a message. */
static bool read_list(struct text *rest, uint64_t *count)
{
    struct term_head head;
    if (!etf_read_head(rest, &head)) {
        return false;
    }
    if (head.kind != TERM_LIST) {
        *count = head.bytes.size;
        return head.kind == TERM_EMPTY_LIST || head.kind == TERM_BYTE_LIST;
    }
    *count = head.children - 1;
    struct text tail = *rest;
    struct text element;
    for (uint64_t i = 0; i < *count; i++) {
        etf_read_term(&tail, &element);
    }
    return etf_read_head(&tail, &head) && head.kind == TERM_EMPTY_LIST;
}

static void answer_list(struct call *call, struct text list)
{
    uint64_t count = 0;
    if (!read_list(&list, &count)) {
        respond_bad_request("a list of raw messages", "another term", call->out);
        return;
    }
    if (call->verb == PARSE_ROWS) {
        begin_rows(call);
    }
    etf_list(call->out, (size_t)count);
    answer_each(call, &list, count);
    etf_list_end(call->out);
}

/* Replaces a reply that could not be completed with the reason. */
static void check_reply(struct call *call)
{
    if (call->out->failed) {
        error_out_of_memory(&call->error);
    } else if (reply_size(call) > MAX_REPLY_BYTES) {
        error_set(&call->error, ERROR_TOO_LARGE, NO_OFFSET,
                  "Expected a request whose reply has at most %zu bytes, found a larger one.",
                  MAX_REPLY_BYTES);
    } else {
        return;
    }
    call->out->size = call->reply_start;
    call->out->failed = false;
    etf_error(call->out, &call->error);
}

static bool is_one_term(struct text bytes)
{
    struct text term;
    return etf_read_term(&bytes, &term) && bytes.size == 0;
}

void respond(struct responder *responder, struct text request, struct buf *out)
{
    struct call call = {.responder = responder, .out = out, .reply_start = out->size};
    struct selector selector;
    if (out->failed) {
        return;
    }
    if (!is_one_term(request)) {
        respond_bad_request("one uncompressed term in external term format", "other bytes", out);
    } else if (!read_verb(&request, &call.verb)) {
        respond_bad_request("{:parse, pipeline, raw} or {:parse_many, pipeline, raws}",
                            "another request", out);
    } else if (!read_selector(&request, &selector)) {
        respond_bad_request("the pipeline as a binary or nil", "another term", out);
    } else {
        call.normalizer = config_select(responder->config, selector, &call.error);
        if (call.verb == PARSE) {
            answer_one(&call, request);
        } else {
            answer_list(&call, request);
        }
        check_reply(&call);
    }
    tape_trim(&responder->tape);
    buf_free(&responder->scratch);
}

void respond_to_frame(struct responder *responder, struct frame frame, struct buf *out)
{
    size_t mark = etf_length_begin(out);
    etf_version(out);
    if (frame.bytes.size < frame.size) {
        respond_too_large(frame.size, out);
    } else {
        bool is_term = etf_read_version(&frame.bytes);
        respond(responder, is_term ? frame.bytes : text_of(""), out);
    }
    etf_length_end(out, mark);
}

void responder_free(struct responder *responder)
{
    tape_free(&responder->tape);
}
