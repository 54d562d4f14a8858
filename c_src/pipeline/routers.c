#include "pipeline/routers.h"

#include "os/signals.h"
#include "os/thread.h"

#include <stdlib.h>

struct router_thread {
    struct control_consumer board;
    bool is_started;
    bool has_thread;
    pthread_t thread;
};

bool routers_make(struct routers *routers, struct error *error)
{
    routers->threads = calloc(routers->config->router_count + 1, sizeof *routers->threads);
    return allocated(routers->threads, error);
}

static void report_failure(struct control_consumer *board, const struct error *error)
{
    log_line("the router %s has stopped: %s", board->book.control.router->name, error->message);
    board->book.is_broken = true;
}

static void *work(void *board)
{
    struct error error;
    if (!control_consumer_run(board, &error)) {
        report_failure(board, &error);
    }
    return NULL;
}

struct control_consumer *routers_start(struct routers *routers, const struct router *router)
{
    struct router_thread *own = &routers->threads[router - routers->config->routers];
    if (own->is_started) {
        return &own->board;
    }
    *own = (struct router_thread){
        .board = {.once = routers->once, .cancellation = {.stop = stop_flag()}},
        .is_started = true};
    rule_store_init(&own->board.book, routers->config, router);
    log_line("the router %s reads %s and writes %s", router->name, router->control, router->events);
    own->has_thread = thread_start(&own->thread, work, &own->board);
    if (!own->has_thread) {
        struct error error;
        error_from_errno(&error, "start", "a thread");
        report_failure(&own->board, &error);
    }
    return &own->board;
}

bool routers_join(struct routers *routers)
{
    bool is_well = true;
    for (size_t i = 0; i < routers->config->router_count; i++) {
        struct router_thread *own = &routers->threads[i];
        if (own->has_thread) {
            thread_join(own->thread);
            own->has_thread = false;
        }
        is_well &= !own->board.book.is_broken;
    }
    return is_well;
}

void routers_free(struct routers *routers)
{
    for (size_t i = 0; routers->threads != NULL && i < routers->config->router_count; i++) {
        if (routers->threads[i].is_started) {
            rule_store_free(&routers->threads[i].board.book);
        }
    }
    free(routers->threads);
}
