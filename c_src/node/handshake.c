/* ei_accept takes a connection and shakes hands in one blocking call, so one silent peer would
 * hold up all the others. Its socket callbacks let each connection's own thread run that call, with
 * the accepted socket standing in for a listener. */
#include "node/handshake.h"

#include "base/file.h"

#include <ei.h>
#include <errno.h>
#include <unistd.h>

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
    return file_write_all(*(int *)context, (struct text){bytes, (size_t)*size}) ? 0 : errno;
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
