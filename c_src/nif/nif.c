/* The functions of Loadnorm.Nif. */
#include "base/bounds.h"
#include "nif/library.h"

#include <stdlib.h>

/* A normal scheduler takes on this many bytes in one call, which keeps even the costliest input
 * near a millisecond. A message counts for more than its size, so that tiny ones add up too. */
#define BYTES_PER_CALL (48 * KIB)
#define BYTES_PER_MESSAGE 64

enum {
    CONFIG,
    SELECTOR,
    INPUT,
    ACCUMULATOR
};

struct job {
    struct builder builder;
    /* When it is NULL, every message gets `error`. */
    const struct normalizer *normalizer;
    struct error error;
};

static bool get_text(ErlNifEnv *env, ERL_NIF_TERM term, struct text *text)
{
    ErlNifBinary binary;
    if (!enif_inspect_binary(env, term, &binary)) {
        return false;
    }
    *text = (struct text){(const char *)binary.data, binary.size};
    return true;
}

/* A pipeline's name, nil, or {:schema, name}. */
static bool get_selector(ErlNifEnv *env, const struct atoms *atoms, ERL_NIF_TERM term,
                         struct selector *selector)
{
    *selector = (struct selector){.name = text_of(DEFAULT_SCHEMA)};
    if (term == atoms->nil) {
        return true;
    }
    int size = 0;
    const ERL_NIF_TERM *pair = NULL;
    if (enif_get_tuple(env, term, &size, &pair)) {
        return size == 2 && pair[0] == atoms->schema && get_text(env, pair[1], &selector->name);
    }
    selector->is_pipeline = true;
    return get_text(env, term, &selector->name);
}

/* False for a bad argument. `workspace` is NULL when memory ran out. */
static bool start_job(ErlNifEnv *env, const ERL_NIF_TERM *argv, struct workspace *workspace,
                      struct job *job)
{
    struct library *library = enif_priv_data(env);
    void *resource = &library->defaults;
    struct selector selector;
    if ((argv[CONFIG] != library->atoms.nil &&
         !enif_get_resource(env, argv[CONFIG], library->config_type, &resource)) ||
        !get_selector(env, &library->atoms, argv[SELECTOR], &selector)) {
        return false;
    }
    const struct loaded_config *loaded = resource;
    job->builder = (struct builder){.env = env, .atoms = &library->atoms, .workspace = workspace};
    job->normalizer = NULL;
    if (workspace == NULL) {
        error_out_of_memory(&job->error);
        return true;
    }
    workspace->call++;
    job->normalizer = config_select(loaded->config, selector, &job->error);
    if (job->normalizer != NULL) {
        job->builder.vocabulary =
            &loaded->vocabularies[job->normalizer - loaded->config->normalizers];
    }
    return true;
}

/* `raw` is NULL for a term that is not iodata. */
static ERL_NIF_TERM run_job(struct job *job, const struct text *raw)
{
    struct builder *builder = &job->builder;
    struct message message;
    if (job->normalizer != NULL) {
        if (raw == NULL) {
            error_not_iodata(&job->error);
        } else if (normalize(job->normalizer, &builder->workspace->tape, *raw, &message,
                             &job->error)) {
            return build_row(builder, &message);
        }
    }
    return build_error(builder, &job->error);
}

static void report_work(ErlNifEnv *env, size_t bytes)
{
    size_t percent = bytes * 100 / BYTES_PER_CALL;
    (void)enif_consume_timeslice(env, percent < 1 ? 1 : (percent > 100 ? 100 : (int)percent));
}

/* On a dirty scheduler, with a workspace of its own so that the memory is given back. */
static ERL_NIF_TERM parse_large(ErlNifEnv *env, int argc, const ERL_NIF_TERM *argv)
{
    (void)argc;
    struct workspace *workspace = calloc(1, sizeof *workspace);
    struct job job;
    struct text raw;
    ERL_NIF_TERM result = start_job(env, argv, workspace, &job) && get_text(env, argv[INPUT], &raw)
                              ? run_job(&job, &raw)
                              : enif_make_badarg(env);
    if (workspace != NULL) {
        workspace_release(workspace);
        free(workspace);
    }
    return result;
}

static ERL_NIF_TERM parse(ErlNifEnv *env, int argc, const ERL_NIF_TERM *argv)
{
    struct text raw = {0};
    bool is_binary = get_text(env, argv[INPUT], &raw);
    if (raw.size > BYTES_PER_CALL) {
        return enif_schedule_nif(env, "parse", ERL_NIF_DIRTY_JOB_CPU_BOUND, parse_large, argc,
                                 argv);
    }
    struct job job;
    if (!start_job(env, argv, library_workspace(enif_priv_data(env)), &job)) {
        return enif_make_badarg(env);
    }
    report_work(env, raw.size);
    return run_job(&job, is_binary ? &raw : NULL);
}

/* Takes binaries off the list while they fit one call, and returns {Rest, Rows} with their rows
 * pushed onto the accumulator. */
static ERL_NIF_TERM parse_some(ErlNifEnv *env, int argc, const ERL_NIF_TERM *argv)
{
    (void)argc;
    struct job job;
    if (!start_job(env, argv, library_workspace(enif_priv_data(env)), &job)) {
        return enif_make_badarg(env);
    }
    ERL_NIF_TERM rest = argv[INPUT];
    ERL_NIF_TERM rows = argv[ACCUMULATOR];
    ERL_NIF_TERM head = 0;
    ERL_NIF_TERM tail = 0;
    struct text raw;
    size_t work = 0;
    while (enif_get_list_cell(env, rest, &head, &tail) && get_text(env, head, &raw) &&
           work + raw.size <= BYTES_PER_CALL) {
        rows = enif_make_list_cell(env, run_job(&job, &raw), rows);
        rest = tail;
        work += raw.size + BYTES_PER_MESSAGE;
    }
    report_work(env, work);
    return enif_make_tuple2(env, rest, rows);
}

static ERL_NIF_TERM own_pipeline_names(ErlNifEnv *env, const struct config *config)
{
    ERL_NIF_TERM names = enif_make_list(env, 0);
    for (size_t i = config->pipeline_count; i-- > 0;) {
        if (config->pipelines[i].normalizer != NULL) {
            ERL_NIF_TERM name = build_binary(env, text_of(config->pipelines[i].name));
            names = enif_make_list_cell(env, name, names);
        }
    }
    return names;
}

/* Takes a path that ends in its only NUL. Returns {:ok, Config, Names} or {:error, Message}. */
static ERL_NIF_TERM load_config(ErlNifEnv *env, int argc, const ERL_NIF_TERM *argv)
{
    (void)argc;
    const struct library *library = enif_priv_data(env);
    struct text path;
    if (!get_text(env, argv[0], &path) || strnlen(path.data, path.size) + 1 != path.size) {
        return enif_make_badarg(env);
    }
    struct loaded_config *loaded = enif_alloc_resource(library->config_type, sizeof *loaded);
    struct problem problem;
    bool opened = loaded_config_open(env, path.data, loaded, &problem);
    ERL_NIF_TERM result =
        opened ? enif_make_tuple3(env, library->atoms.ok, enif_make_resource(env, loaded),
                                  own_pipeline_names(env, loaded->config))
               : enif_make_tuple2(env, library->atoms.error,
                                  build_binary(env, text_of(problem.message)));
    enif_release_resource(loaded);
    return result;
}

static int load(ErlNifEnv *env, void **library, ERL_NIF_TERM info)
{
    (void)info;
    *library = library_open(env);
    return *library == NULL;
}

static int upgrade(ErlNifEnv *env, void **library, void **old_library, ERL_NIF_TERM info)
{
    (void)old_library;
    return load(env, library, info);
}

static void unload(ErlNifEnv *env, void *library)
{
    (void)env;
    library_close(library);
}

static ErlNifFunc functions[] = {
    {"parse", 3, parse, 0},
    {"parse_some", 4, parse_some, 0},
    {"load_config", 1, load_config, ERL_NIF_DIRTY_JOB_IO_BOUND},
};

ERL_NIF_INIT(Elixir.Loadnorm.Nif, functions, load, NULL, upgrade, unload)
