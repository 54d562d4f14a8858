/* `loadnorm run`: chooses the pipelines, and turns their outcome into an exit status. */
#include "cli/command.h"
#include "os/signals.h"
#include "pipeline/supervisor.h"

static bool is_named(const struct pipeline *pipeline, const struct arguments *arguments)
{
    size_t count = arguments->operand_count;
    return count == 0 || text_index(text_of(pipeline->name),
                                    (const char *const *)arguments->operands, count) < count;
}

static bool choose(struct supervisor *supervisor, const struct arguments *arguments,
                   struct error *error)
{
    const struct config *config = supervisor->backend->config;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (command_find_pipeline(config, arguments->operands[i], error) == NULL) {
            return false;
        }
    }
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct pipeline *pipeline = &config->pipelines[i];
        if (pipeline->normalizer != NULL && is_named(pipeline, arguments) &&
            !supervisor_add(supervisor, pipeline, error)) {
            return false;
        }
    }
    if (supervisor->children == NULL) {
        error_fail(error, "%s has no pipeline of ours to run", config->file);
    }
    return supervisor->children != NULL;
}

static void stop(void *supervisor)
{
    supervisor_stop(supervisor);
}

static enum exit_status supervise(struct supervisor *supervisor, const struct arguments *arguments)
{
    struct error error;
    struct MHD_Daemon *server = NULL;
    if (!backend_check(supervisor->backend, &error) || !supervisor_claim(supervisor, &error) ||
        !command_serve_metrics(arguments, supervisor->backend->config, &supervisor->registry,
                               &server, &error)) {
        return command_fail(&error);
    }
    enum run_outcome outcome = supervisor_run(supervisor);
    http_stop(server);
    if (outcome == OUTCOME_FAILED) {
        return EXIT_TROUBLE;
    }
    return outcome == OUTCOME_DEAD_LETTERS && supervisor->once ? EXIT_SOME_REJECTED : EXIT_ALL_WELL;
}

static enum exit_status run_pipelines(struct backend *backend, const struct arguments *arguments)
{
    struct error error;
    size_t thread_count = 0;
    if (!arguments_thread_count(arguments, &thread_count, &error)) {
        return command_fail(&error);
    }
    struct supervisor supervisor =
        supervisor_make(backend, arguments->options[OPTION_ONCE] != NULL, thread_count);
    struct signal_watch signals;
    enum exit_status status = EXIT_TROUBLE;
    if (choose(&supervisor, arguments, &error) &&
        signals_watch(&signals, stop, &supervisor, &error)) {
        status = supervise(&supervisor, arguments);
        signals_unwatch(&signals);
    } else {
        status = command_fail(&error);
    }
    supervisor_free(&supervisor);
    return status;
}

static enum exit_status run_run(const struct arguments *arguments)
{
    return command_with_backend(arguments, DEFAULT_CONFIG_FILE, run_pipelines);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run pipelines, from their input topics to their outputs",
    .operands = " [PIPELINE...]",
    .options =
        1U << OPTION_CONFIG | 1U << OPTION_ONCE | 1U << OPTION_METRICS | 1U << OPTION_THREADS,
    .details =
        "Runs the named pipelines, or all, from their stored positions on. Topics are files\n"
        "in data_dir, or Kafka's if the config has [loadnorm.kafka]. SIGTERM finishes what\n"
        "was read and stores the positions.\n",
    .examples = "  loadnorm run -c config/config.ini\n"
                "  loadnorm run --once reality_network_updates_1\n",
    .run = run_run,
};
