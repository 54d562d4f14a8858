/* What several commands do alike. */
#include "cli/command.h"

#include <stdlib.h>

static const char *read_environment(struct arena *arena, const char *name)
{
    (void)arena;
    return getenv(name);
}

struct config *command_load_config(const struct arguments *arguments, const char *fallback,
                                   struct problem *problem)
{
    const char *path = arguments->options[OPTION_CONFIG];
    return config_load(path != NULL ? path : fallback, read_environment, problem);
}

enum exit_status command_with_config(const struct arguments *arguments,
                                     enum exit_status (*act)(const struct config *,
                                                             const struct arguments *))
{
    struct problem problem;
    struct config *config = command_load_config(arguments, DEFAULT_CONFIG_FILE, &problem);
    enum exit_status status = config != NULL ? act(config, arguments) : command_fail(&problem);
    config_free(config);
    return status;
}

const struct pipeline *command_find_pipeline(const struct config *config, const char *name,
                                             struct problem *problem)
{
    struct error error;
    const struct pipeline *pipeline = config_find_pipeline(config, text_of(name), &error);
    if (pipeline == NULL) {
        problem_set(problem, "%s: %s", config->file, error.message);
    }
    return pipeline;
}

const struct router *command_find_router(const struct config *config, const char *name,
                                         struct problem *problem)
{
    if (name == NULL && config->router_count > 1) {
        problem_set(problem, "%s has several routers; name one with --router", config->file);
        return NULL;
    }
    const struct router *router = name == NULL && config->router_count == 1
                                      ? config->routers
                                      : config_find_router(config, name != NULL ? name : "");
    if (router == NULL) {
        problem_set(problem, "no pipeline of %s has \"router = %s\"", config->file,
                    text_show(text_of(name != NULL ? name : "NAME")).string);
    }
    return router;
}

bool command_serve_metrics(const struct arguments *arguments, struct meters *meters,
                           struct MHD_Daemon **server, struct problem *problem)
{
    const char *given = arguments->options[OPTION_METRICS];
    const char *address = given != NULL ? given : meters->config->metrics;
    *server = NULL;
    if (address == NULL || strcmp(address, "off") == 0) {
        return true;
    }
    if (!config_is_address(address)) {
        problem_set(problem, "expected --metrics to be HOST:PORT or off, found \"%s\"",
                    text_show(text_of(address)).string);
        return false;
    }
    *server = http_start(address, meters, problem);
    return *server != NULL;
}

enum exit_status command_fail(const struct problem *problem)
{
    (void)fprintf(stderr, "loadnorm: %s\n", problem->message);
    return EXIT_TROUBLE;
}

enum exit_status command_finish_printing(void)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        struct problem problem;
        problem_from_errno(&problem, "write to", "standard output");
        return command_fail(&problem);
    }
    return EXIT_ALL_WELL;
}
