#include "beam/node/distribution.h"

#include "term/read.h"
#include "term/write.h"

/* A frame is this byte, a control tuple and, for a send, the message. */
#define PASS_THROUGH "p"

enum {
    UNLINK_ID = 35, /* ei.h does not name it */
    PID_ID_BITS = 15,
};

/* Leaves `control` at the elements after the operation. */
static bool read_control(struct text *rest, int64_t *operation, struct text *control)
{
    struct term_head head;
    return etf_read_version(rest) && etf_read_term(rest, control) &&
           etf_read_head(control, &head) && head.kind == TERM_TUPLE &&
           etf_read_integer(control, operation);
}

static bool read_element(struct text control, size_t skipped, enum term_kind kind,
                         struct text *bytes)
{
    struct text term;
    struct term_head head;
    while (skipped > 0 && etf_read_term(&control, &term)) {
        skipped--;
    }
    if (skipped > 0 || !etf_read_head(&control, &head) || head.kind != kind) {
        return false;
    }
    *bytes = head.bytes;
    return true;
}

/* A pid's bytes are its id, its serial, and a creation of one byte or of four. */
static bool read_own_pid(struct text control, size_t skipped, struct signal *signal)
{
    struct text pid;
    if (!read_element(control, skipped, TERM_PID, &pid)) {
        return false;
    }
    signal->pid_number =
        (uint32_t)(get_big_endian(pid.data + 4, 4) << PID_ID_BITS | get_big_endian(pid.data, 4));
    signal->pid_creation = (uint32_t)get_big_endian(pid.data + 8, pid.size - 8);
    return true;
}

/* False for a monitor on a name. Every name is answered, so that one lasts as the connection does.
 */
static bool read_monitor(struct text control, struct signal *signal)
{
    return read_own_pid(control, 1, signal) && etf_read_term(&control, &signal->monitor.watcher) &&
           etf_read_term(&control, &signal->monitor.watched) &&
           etf_read_term(&control, &signal->monitor.reference);
}

/* A reply addressed to anything but a pid would make the VM drop the connection. */
static bool read_call(struct text *rest, struct caller *caller)
{
    struct text unused;
    return etf_read_version(rest) && etf_read_tuple(rest, 3) && etf_read_atom(rest, "$gen_call") &&
           etf_read_tuple(rest, 2) && etf_read_term(rest, &caller->pid) &&
           read_element(caller->pid, 0, TERM_PID, &unused) && etf_read_term(rest, &caller->tag);
}

/* The forms that end in _TT are those of a traced sender, with a token after the same elements. */
static enum signal_kind read_rest(int64_t operation, struct text control, struct signal *signal)
{
    switch (operation) {
    case ERL_REG_SEND:
    case ERL_REG_SEND_TT:
        return read_element(control, 2, TERM_ATOM, &signal->name) &&
                       read_call(&signal->term, &signal->caller)
                   ? SIGNAL_CALL
                   : SIGNAL_OTHER;
    case ERL_SEND:
    case ERL_SEND_TT:
        return read_own_pid(control, 1, signal) && etf_read_version(&signal->term) ? SIGNAL_MESSAGE
                                                                                   : SIGNAL_OTHER;
    case ERL_EXIT:
    case ERL_EXIT_TT:
    case ERL_EXIT2:
    case ERL_EXIT2_TT:
    case ERL_UNLINK:
    case UNLINK_ID:
        return read_own_pid(control, operation == UNLINK_ID ? 2 : 1, signal) ? SIGNAL_BREAK
                                                                             : SIGNAL_OTHER;
    case ERL_MONITOR_P:
        return read_monitor(control, signal) ? SIGNAL_MONITOR : SIGNAL_OTHER;
    case ERL_DEMONITOR_P:
        return read_monitor(control, signal) ? SIGNAL_DEMONITOR : SIGNAL_OTHER;
    default:
        return SIGNAL_OTHER;
    }
}

struct signal signal_read(struct text frame)
{
    struct signal signal = {.kind = SIGNAL_OTHER};
    int64_t operation = 0;
    struct text control;
    if (text_starts_with(frame, PASS_THROUGH)) {
        signal.term = text_after(frame, strlen(PASS_THROUGH));
        if (read_control(&signal.term, &operation, &control)) {
            signal.kind = read_rest(operation, control, &signal);
        }
    }
    return signal;
}

bool signal_is_for(const struct signal *signal, const struct identity *identity, uint32_t number)
{
    return signal->pid_number == number && signal->pid_creation == identity->creation;
}

void write_own_pid(struct buf *out, const struct identity *identity, uint32_t number)
{
    char bytes[3 * 4];
    put_big_endian(bytes, number & ((1U << PID_ID_BITS) - 1), 4);
    put_big_endian(bytes + 4, number >> PID_ID_BITS, 4);
    put_big_endian(bytes + 8, identity->creation, 4);
    etf_head(out, ERL_NEW_PID_EXT, 0, 0);
    etf_atom(out, identity->name);
    buf_append(out, (struct text){bytes, sizeof bytes});
}

static size_t begin_control(struct buf *out, size_t size, int operation)
{
    size_t mark = etf_length_begin(out);
    buf_append_string(out, PASS_THROUGH);
    etf_version(out);
    etf_tuple(out, size);
    etf_integer(out, operation);
    return mark;
}

size_t signal_begin_message(struct buf *out, struct text pid)
{
    size_t mark = begin_control(out, 3, ERL_SEND);
    etf_atom(out, "");
    buf_append(out, pid);
    etf_version(out);
    return mark;
}

size_t signal_begin_reply(struct buf *out, struct caller caller)
{
    size_t mark = signal_begin_message(out, caller.pid);
    etf_tuple(out, 2);
    buf_append(out, caller.tag);
    return mark;
}

void signal_write_link(struct buf *out, struct text own_pid, struct text pid)
{
    size_t mark = begin_control(out, 3, ERL_LINK);
    buf_append(out, own_pid);
    buf_append(out, pid);
    etf_length_end(out, mark);
}

void signal_write_exit(struct buf *out, struct text own_pid, struct text pid)
{
    size_t mark = begin_control(out, 4, ERL_EXIT);
    buf_append(out, own_pid);
    buf_append(out, pid);
    etf_atom(out, "normal");
    etf_length_end(out, mark);
}

void signal_write_monitor_exit(struct buf *out, const struct signal *signal, const char *reason)
{
    size_t mark = begin_control(out, 5, ERL_MONITOR_P_EXIT);
    buf_append(out, signal->monitor.watched);
    buf_append(out, signal->monitor.watcher);
    buf_append(out, signal->monitor.reference);
    etf_atom(out, reason);
    etf_length_end(out, mark);
}
