/* ei_accept takes a connection and shakes hands in one blocking call, so one silent peer would
 * hold up all the others. Its socket callbacks let each connection's own thread run that call, with
 * the accepted socket standing in for a listener. */
#include "beam/node/handshake.h"

#include "base/file.h"

#include <ei.h>
#include <errno.h>
#include <unistd.h>

/* The challenge is a two-byte length, this tag, and eight bytes of flags, which no digest covers.
 */
enum {
    CHALLENGE_TAG = 'N',
    TAG_OFFSET = 2,
    LOW_FLAGS_OFFSET = 10,
    DFLAG_DIST_MONITOR_NAME = 0x20,
};

/* A VM sends monitors, on pids too, only to a node that has this flag, and ei cannot set it. */
static bool write_challenge(int fd, struct text challenge)
{
    char flags = (char)(challenge.data[LOW_FLAGS_OFFSET] | DFLAG_DIST_MONITOR_NAME);
    return file_write_all(fd, (struct text){challenge.data, LOW_FLAGS_OFFSET}) &&
           file_write_all(fd, (struct text){&flags, 1}) &&
           file_write_all(fd, text_after(challenge, LOW_FLAGS_OFFSET + 1));
}

/* The callbacks' signatures are ei's. */
/* NOLINTBEGIN(readability-non-const-parameter) */

static int adopt_socket(void **context, void *fd)
{
    *context = fd;
    return 0;
}

static int get_fd(void *context, int *fd)
{
    *fd = *(int *)context;
    return 0;
}

static int do_nothing(void *context)
{
    (void)context;
    return 0;
}

static int pretend_listen(void *context, void *address, int *size, int backlog)
{
    (void)context, (void)address, (void)size, (void)backlog;
    return 0;
}

static int pretend_accept(void **context, void *address, int *size, unsigned timeout)
{
    (void)context, (void)timeout;
    memset(address, 0, (size_t)*size);
    return 0;
}

static int write_bytes(void *context, const char *bytes, ssize_t *size, unsigned timeout)
{
    (void)timeout;
    struct text packet = {bytes, (size_t)*size};
    bool is_challenge = packet.size > LOW_FLAGS_OFFSET && bytes[TAG_OFFSET] == CHALLENGE_TAG;
    return (is_challenge ? write_challenge : file_write_all)(*(int *)context, packet) ? 0 : errno;
}

static int read_bytes(void *context, char *bytes, ssize_t *size, unsigned timeout)
{
    (void)timeout;
    *size = read(*(int *)context, bytes, (size_t)*size);
    return *size < 0 ? errno : 0;
}

/* NOLINTEND(readability-non-const-parameter) */

static int get_header_size(void *context, int *size)
{
    (void)context;
    *size = 2;
    return 0;
}

bool handshake_accept(const struct identity *identity, int fd, struct shown *peer)
{
    ei_socket_callbacks callbacks = {
        .flags = EI_SCLBK_FLG_FULL_IMPL,
        .socket = adopt_socket,
        .close = do_nothing,
        .listen = pretend_listen,
        .accept = pretend_accept,
        .write = write_bytes,
        .read = read_bytes,
        .handshake_packet_header_size = get_header_size,
        .get_fd = get_fd,
    };
    struct in_addr address = identity->address;
    ei_cnode node;
    ErlConnect connection = {0};
    int port = 0;
    bool accepted = false;
    if (ei_connect_xinit_ussi(&node, identity->host, identity->alive, identity->name, &address,
                              identity->cookie, identity->creation, &callbacks, sizeof callbacks,
                              &fd) >= 0 &&
        ei_xlisten(&node, &address, &port, 0) >= 0) {
        accepted = ei_accept(&node, fd, &connection) >= 0;
        /* This only makes ei forget the socket, whose frames we read ourselves. */
        (void)ei_close_connection(fd);
    }
    *peer = text_show(text_of(connection.nodename));
    return accepted;
}
