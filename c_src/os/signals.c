#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static int stop_pipe[2] = {-1, -1};
static atomic_bool is_requested;

const atomic_bool *stop_flag(void)
{
    return &is_requested;
}

void stop_request(void)
{
    is_requested = true;
    int saved = errno;
    /* A write fails only when the pipe is full, and then the stop is requested already. */
    ssize_t ignored = write(stop_pipe[1], "", 1);
    (void)ignored;
    errno = saved;
}

static void on_signal(int number)
{
    (void)number;
    stop_request();
}

int stop_install(struct error *error)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    if (pipe(stop_pipe) != 0 || fcntl(stop_pipe[1], F_SETFL, O_NONBLOCK) != 0 ||
        sigemptyset(&action.sa_mask) != 0 || sigaction(SIGTERM, &action, NULL) != 0 ||
        sigaction(SIGINT, &action, NULL) != 0) {
        error_from_errno(error, "handle", "signals");
        return -1;
    }
    return stop_pipe[0];
}
