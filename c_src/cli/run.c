/* `loadnorm run`: chooses the pipelines, and turns their outcome into an exit status. */
#include "cli/command.h"
#include "os/signals.h"
#include "pipeline/supervisor.h"
#include "topic/backend.h"

static bool choose_all(struct supervisor *supervisor, struct error *error)
{
    bool has_any = false;
    for (size_t i = 0; i < supervisor->size; i++) {
        if (supervisor->config->pipelines[i].normalizer != NULL) {
            supervisor_choose(supervisor, &supervisor->config->pipelines[i]);
            has_any = true;
        }
    }
    if (!has_any) {
        error_fail(error, "%s has no pipeline of ours to run", supervisor->config->file);
    }
    return has_any;
}

static bool choose(struct supervisor *supervisor, const struct arguments *arguments,
                   struct error *error)
{
    for (size_t i = 0; i < arguments->operand_count; i++) {
        const struct pipeline *pipeline =
            command_find_pipeline(supervisor->config, arguments->operands[i], error);
        if (pipeline == NULL) {
            return false;
        }
        supervisor_choose(supervisor, pipeline);
    }
    return arguments->operand_count > 0 || choose_all(supervisor, error);
}

static enum exit_status run_supervisor(struct supervisor *supervisor,
                                       const struct arguments *arguments)
{
    struct error error;
    struct MHD_Daemon *server = NULL;
    if (!choose(supervisor, arguments, &error) || !topics_check(supervisor->config, &error) ||
        !supervisor_claim(supervisor, &error) || stop_install(&error) < 0 ||
        !command_serve_metrics(arguments, &supervisor->registry, &server, &error)) {
        return command_fail(&error);
    }
    enum outcome outcome = supervisor_run(supervisor);
    http_stop(server);
    if (outcome == OUTCOME_STOPPED) {
        return EXIT_TROUBLE;
    }
    return outcome == OUTCOME_DEAD_LETTERS && supervisor->once ? EXIT_SOME_REJECTED : EXIT_ALL_WELL;
}

static enum exit_status run_configured(const struct config *config,
                                       const struct arguments *arguments)
{
    struct supervisor supervisor;
    struct error error;
    enum exit_status status =
        supervisor_make(&supervisor, config, arguments->options[OPTION_ONCE] != NULL, &error)
            ? run_supervisor(&supervisor, arguments)
            : command_fail(&error);
    supervisor_free(&supervisor);
    return status;
}

static enum exit_status run_run(const struct arguments *arguments)
{
    return command_with_config(arguments, run_configured);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run pipelines, from their input topics to their outputs",
    .operands = " [PIPELINE...]",
    .options = 1U << OPTION_CONFIG | 1U << OPTION_ONCE | 1U << OPTION_METRICS,
    .details =
        "Runs the named pipelines, or all, from their stored positions on. Topics are files\n"
        "in data_dir, or Kafka's if the config has [loadnorm.kafka]. SIGTERM finishes what\n"
        "was read and stores the positions.\n",
    .examples = "  loadnorm run -c config/config.ini\n"
                "  loadnorm run --once reality_network_updates_1\n",
    .run = run_run,
};
