#include "node/calls.h"

#include "term/read.h"
#include "term/result.h"
#include "term/write.h"

/* A frame is this byte, a control term and, for a send, the message. */
#define PASS_THROUGH "p"

/* {'$gen_call', {Pid, Tag}, Request}, sent to a registered name. */
struct call {
    struct text name;
    struct text pid;
    struct text tag; /* copied into the reply as it is, since it may be an improper list */
    struct text request;
};

/* {REG_SEND, From, Unused, Name}, with a trace token after it when the sender is traced. */
static bool read_named_send(struct text *rest, struct text *name)
{
    struct text control;
    struct text skipped;
    struct term_head head;
    if (!etf_read_version(rest) || !etf_read_term(rest, &control) ||
        !etf_read_head(&control, &head) || head.kind != TERM_TUPLE ||
        !etf_read_head(&control, &head) || head.kind != TERM_BYTE) {
        return false;
    }
    bool is_named_send =
        head.bytes.data[0] == ERL_REG_SEND || head.bytes.data[0] == ERL_REG_SEND_TT;
    if (!is_named_send || !etf_read_term(&control, &skipped) ||
        !etf_read_term(&control, &skipped) || !etf_read_head(&control, &head)) {
        return false;
    }
    *name = head.bytes;
    return head.kind == TERM_ATOM;
}

/* A reply addressed to anything else would make the VM drop the connection. */
static bool is_pid(struct text term)
{
    struct term_head head;
    return etf_read_head(&term, &head) && head.kind == TERM_PID;
}

static bool read_call(struct text frame, struct call *call)
{
    if (!text_starts_with(frame, PASS_THROUGH)) {
        return false;
    }
    struct text *rest = &call->request;
    *rest = text_after(frame, strlen(PASS_THROUGH));
    return read_named_send(rest, &call->name) && etf_read_version(rest) &&
           etf_read_tuple(rest, 3) && etf_read_atom(rest, "$gen_call") && etf_read_tuple(rest, 2) &&
           etf_read_term(rest, &call->pid) && is_pid(call->pid) && etf_read_term(rest, &call->tag);
}

/* Whether the request starts as {Tag, Term} does. `head` is then that of Term. */
static bool is_tagged(struct text request, const char *tag, struct term_head *head)
{
    return etf_read_tuple(&request, 2) && etf_read_atom(&request, tag) &&
           etf_read_head(&request, head);
}

static void write_answer(struct responder *responder, const struct call *call, struct frame frame,
                         struct buf *out)
{
    struct term_head head;
    if (frame.bytes.size < frame.size) {
        respond_too_large(frame.size, out);
    } else if (text_is(call->name, "net_kernel") && is_tagged(call->request, "is_auth", &head)) {
        etf_atom(out, "yes");
    } else if (!text_is(call->name, "loadnorm")) {
        struct error error;
        error_set(&error, ERROR_BAD_REQUEST, NO_OFFSET,
                  "Expected a call to \"loadnorm\", found one to \"%s\".",
                  text_show(call->name).string);
        etf_error(out, &error);
    } else if (is_tagged(call->request, "frame", &head) && head.kind == TERM_BINARY) {
        /* A frame's length and bytes are just what follows a binary's tag. */
        etf_head(out, ERL_BINARY_EXT, 0, 0);
        respond_to_frame(responder, (struct frame){head.bytes, head.bytes.size}, out);
    } else {
        respond(responder, call->request, out);
    }
}

static void write_reply(struct responder *responder, const struct call *call, struct frame frame,
                        struct buf *out)
{
    buf_append_string(out, PASS_THROUGH);
    etf_version(out);
    etf_tuple(out, 3);
    etf_integer(out, ERL_SEND);
    etf_atom(out, "");
    buf_append(out, call->pid);

    etf_version(out);
    etf_tuple(out, 2);
    buf_append(out, call->tag);
    write_answer(responder, call, frame, out);
}

void calls_answer(struct responder *responder, struct frame frame, struct buf *out)
{
    struct call call;
    bool is_tick = frame.size == 0;
    if (!is_tick && !read_call(frame.bytes, &call)) {
        return;
    }
    size_t mark = etf_length_begin(out);
    if (!is_tick) {
        write_reply(responder, &call, frame, out);
    }
    etf_length_end(out, mark);
}
