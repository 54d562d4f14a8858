/* The frames of Erlang distribution that the node reads and writes. A pid or a tag is kept as the
 * bytes of its term. */
#pragma once

#include "base/buf.h"
#include "beam/node/identity.h"

/* An empty frame, which says that we are alive. */
#define TICK ((struct text){"\0\0\0\0", 4})

struct caller {
    struct text pid;
    struct text tag; /* copied into the reply as it is, since it may be an improper list */
};

enum signal_kind {
    SIGNAL_OTHER,
    SIGNAL_CALL,    /* {'$gen_call', {Pid, Tag}, Request} to a registered name */
    SIGNAL_MESSAGE, /* to a pid of ours */
    SIGNAL_BREAK,   /* an exit or an unlink to one */
    SIGNAL_MONITOR,
    SIGNAL_DEMONITOR,
};

struct signal {
    enum signal_kind kind;
    struct text name;
    struct caller caller;
    uint32_t pid_number;
    uint32_t pid_creation;
    struct text term; /* the request or the message */
    struct {
        struct text watcher;
        struct text watched;
        struct text reference;
    } monitor;
};

struct signal signal_read(struct text frame);

/* Numbers start again with each run of the node, so a pid of an earlier run is not ours. */
bool signal_is_for(const struct signal *signal, const struct identity *identity, uint32_t number);

/* Our pids are numbers of this many bits, which every OTP can hold. */
enum {
    PID_BITS = 28
};

void write_own_pid(struct buf *out, const struct identity *identity, uint32_t number);

/* These start a frame, and return the mark for etf_length_end once its one term is written. */
size_t signal_begin_message(struct buf *out, struct text pid);
size_t signal_begin_reply(struct buf *out, struct caller caller);

/* Between a pid of ours and one of the peer's. The exit's reason is `normal`. */
void signal_write_link(struct buf *out, struct text own_pid, struct text pid);
void signal_write_exit(struct buf *out, struct text own_pid, struct text pid);

/* Fires the monitor that a SIGNAL_MONITOR or a SIGNAL_DEMONITOR names. `reason` is an atom. */
void signal_write_monitor_exit(struct buf *out, const struct signal *signal, const char *reason);
