/* The commands that answer calls from the BEAM. */
#include "beam/node/node.h"
#include "beam/port.h"
#include "cli/command.h"

#include <unistd.h>

/* They can serve the built-in schemas with no config at all. */
static struct config *load_optional_config(const struct arguments *arguments, struct error *error)
{
    bool has_default = access(DEFAULT_CONFIG_FILE, F_OK) == 0;
    return command_load_config(arguments, has_default ? DEFAULT_CONFIG_FILE : NULL, error);
}

static enum exit_status run_port(const struct arguments *arguments)
{
    struct error error;
    struct config *config = load_optional_config(arguments, &error);
    bool served = config != NULL && port_serve(config, &error);
    config_release(config);
    return served ? EXIT_ALL_WELL : command_fail(&error);
}

static bool serve_as_node(const struct config *config, const struct arguments *arguments,
                          struct node_options options, struct error *error)
{
    struct registry registry;
    struct MHD_Daemon *server = NULL;
    bool served = registry_init(&registry, config, error) && registry_use_all(&registry, error) &&
                  command_serve_metrics(arguments, &registry, &server, error) &&
                  node_serve(&registry, options, error);
    http_stop(server);
    registry_free(&registry);
    return served;
}

static enum exit_status run_node(const struct arguments *arguments)
{
    struct error error;
    struct config *config = load_optional_config(arguments, &error);
    if (config == NULL) {
        return command_fail(&error);
    }
    const char *name = arguments->options[OPTION_NAME];
    struct node_options options = {.name = name != NULL ? name : config->node.name,
                                   .supervised = arguments->options[OPTION_SUPERVISED] != NULL};
    enum exit_status status = EXIT_ALL_WELL;
    if (arguments->options[OPTION_PRINT_NAME] != NULL) {
        printf("%s\n", options.name);
        status = command_finish_printing();
    } else if (!serve_as_node(config, arguments, options, &error)) {
        status = command_fail(&error);
    }
    config_release(config);
    return status;
}

const struct command port_command = {
    .name = "port",
    .summary = "Answer requests as an Erlang port",
    .options = 1U << OPTION_CONFIG,
    .details = "Reads {:packet, 4} frames of external term format on standard input, and writes\n"
               "one reply for each. Loadnorm.Port starts and supervises it for you.\n",
    .examples =
        "  loadnorm port -c config.ini\n"
        "  Port.open({:spawn_executable, loadnorm}, [:binary, packet: 4, args: [\"port\"]])\n",
    .run = run_port,
};

const struct command node_command = {
    .name = "node",
    .summary = "Answer calls and feed subscribers as a C node",
    .options = 1U << OPTION_CONFIG | 1U << OPTION_NAME | 1U << OPTION_PRINT_NAME |
               1U << OPTION_SUPERVISED | 1U << OPTION_METRICS,
    .details = "The cookie is LOADNORM_COOKIE, else the config's cookie_file, else your\n"
               ".erlang.cookie. SIGTERM finishes the calls in hand and stops the node.\n",
    .examples = "  LOADNORM_COOKIE=secret loadnorm node -c config.ini\n"
                "  loadnorm node --name loadnorm@127.0.0.1\n",
    .run = run_node,
};
