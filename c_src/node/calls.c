#include "node/calls.h"

#include "term/read.h"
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

/* Takes the start of {Tag, Term} off `*request`, if that is what it is. */
static bool take_tagged(struct text *request, const char *tag)
{
    struct text rest = *request;
    bool tagged = etf_read_tuple(&rest, 2) && etf_read_atom(&rest, tag);
    *request = tagged ? rest : *request;
    return tagged;
}

static void write_answer(struct responder *responder, struct call *call, struct frame frame,
                         struct buf *out)
{
    if (frame.bytes.size < frame.size) {
        respond_too_large(frame.size, out);
    } else if (text_is(call->name, "loadnorm")) {
        respond(responder, call->request, out);
    } else if (text_is(call->name, "net_kernel") && take_tagged(&call->request, "is_auth")) {
        etf_atom(out, "yes");
    } else {
        respond_bad_request("a call to :loadnorm", "one to another name", out);
    }
}

static void write_reply(struct responder *responder, struct call *call, struct frame frame,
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
    if (!take_tagged(&call->request, "encoded")) {
        write_answer(responder, call, frame, out);
        return;
    }
    /* The answer as a binary, which processes can pass on without copying it. */
    etf_head(out, ERL_BINARY_EXT, 0, 0);
    size_t mark = etf_length_begin(out);
    etf_version(out);
    write_answer(responder, call, frame, out);
    etf_length_end(out, mark);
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
