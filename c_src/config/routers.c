/* The routers that pipelines name, and where their rules may send records.
 *
 * Rules come and go at run time, and each router knows only its own. So to rule out loops through
 * several routers, one may feed only those that are named after it in the config. */
#include "config/pipeline.h"

const struct router *config_find_router(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->router_count; i++) {
        if (strcmp(config->routers[i].name, name) == 0) {
            return &config->routers[i];
        }
    }
    return NULL;
}

bool pipeline_set_router(const struct loader *loader, const struct entry *entry,
                         struct pipeline *pipeline)
{
    struct config *config = loader->config;
    const char *name = NULL;
    if (!setting_topic(loader, entry, &name)) {
        return false;
    }
    if (name == NULL || (pipeline->router = config_find_router(config, name)) != NULL) {
        return true;
    }
    struct router *router = &config->routers[config->router_count];
    *router = (struct router){.name = name,
                              .rank = config->router_count++,
                              .control = arena_format(&config->arena, "%s.control", name),
                              .events = arena_format(&config->arena, "%s.events", name),
                              .passed = arena_format(&config->arena, "%s.passed", name)};
    pipeline->router = router;
    return allocated(router->control, loader->error) && allocated(router->events, loader->error) &&
           allocated(router->passed, loader->error) &&
           (is_topic_name(router->control) ||
            setting_refuse(loader, entry, "a name of up to 241 bytes", NULL));
}

const struct router *config_router_using(const struct config *config, const char *topic)
{
    for (const struct router *at = config->routers; at < config->routers + config->router_count;
         at++) {
        if (strcmp(at->control, topic) == 0 || strcmp(at->events, topic) == 0) {
            return at;
        }
    }
    return NULL;
}

size_t first_router_after(const struct config *config, const char *topic)
{
    size_t first = SIZE_MAX;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct pipeline *pipeline = &config->pipelines[i];
        if (pipeline->normalizer != NULL && strcmp(pipeline->input, topic) == 0 &&
            pipeline->first_router < first) {
            first = pipeline->first_router;
        }
    }
    return first;
}

const char *config_check_destination(const struct config *config, const struct router *router,
                                     const char *topic)
{
    if (config_writes_topic(config, topic) || config_router_using(config, topic) != NULL) {
        return "the config uses for control, events, output, errors or jitter";
    }
    size_t first = first_router_after(config, topic);
    if (first == router->rank) {
        return "leads back to the router";
    }
    return first < router->rank
               ? "leads to a router named earlier in the config, which could lead back"
               : NULL;
}
