#include "beam/port.h"

#include "beam/channel.h"
#include "beam/request.h"

#include <unistd.h>

struct port {
    struct channel channel;
    struct responder responder;
};

static void answer_frame(void *context, struct frame frame)
{
    struct port *port = context;
    respond_to_frame(&port->responder, frame, &port->channel.output);
}

static bool serve(struct port *port, struct error *error)
{
    ssize_t count = 0;
    while ((count = channel_fill(&port->channel)) > 0) {
        if (!channel_answer(&port->channel, answer_frame, port)) {
            error_from_errno(error, "write to", "standard output");
            return false;
        }
    }
    if (count < 0) {
        error_from_errno(error, "read", "standard input");
        return false;
    }
    if (channel_answered(&port->channel) < port->channel.received || port->channel.to_discard > 0) {
        error_fail(error, "standard input ended in the middle of a frame");
        return false;
    }
    return true;
}

bool port_serve(const struct config *config, struct error *error)
{
    struct port port = {.channel = channel_make(STDIN_FILENO, STDOUT_FILENO, 0),
                        .responder = responder_make(config)};
    bool served = serve(&port, error);
    channel_free(&port.channel);
    responder_free(&port.responder);
    return served;
}
