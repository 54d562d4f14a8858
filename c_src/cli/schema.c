/* `loadnorm schema`: lists, shows and exports schemas. */
#include "cli/command.h"
#include "schema/describe.h"

static void list(const struct config *config)
{
    for (size_t i = 0; i < builtin_schema_count; i++) {
        const struct schema *schema = config->normalizers[i].schema;
        size_t count = 0;
        for (size_t v = 0; v < schema->variant_count; v++) {
            struct nearest unused;
            const struct name *type = &schema->variants[v].type;
            count += schema_find_type(schema, type->text, &unused) == type;
        }
        printf("%-12s %zu type%s\n", builtin_schemas[i].name, count, count == 1 ? "" : "s");
    }
}

static bool describe(struct config *config, const char *verb, const char *name, struct error *error)
{
    struct normalizer normalizer;
    struct buf out = {0};
    if (!config_open_schema(config, name, &normalizer, error)) {
        return false;
    }
    if (strcmp(verb, "show") == 0) {
        describe_as_table(&out, normalizer.schema);
    } else {
        const char *slash = strrchr(name, '/');
        describe_as_json_schema(&out, normalizer.schema,
                                text_show(text_of(slash != NULL ? slash + 1 : name)).string);
    }
    bool is_described = had_memory(!out.failed, error);
    if (is_described) {
        (void)fwrite(out.data, 1, out.size, stdout); /* command_finish_printing checks */
    }
    buf_free(&out);
    return is_described;
}

static enum exit_status run_schema(const struct arguments *arguments)
{
    struct error error;
    char *const *words = arguments->operands;
    bool lists = arguments->operand_count == 1 && strcmp(words[0], "list") == 0;
    if (!lists && !(arguments->operand_count == 2 &&
                    (strcmp(words[0], "show") == 0 || strcmp(words[0], "export") == 0))) {
        error_fail(&error, "expected \"list\", \"show NAME|FILE\" or \"export NAME|FILE\"");
        return command_fail(&error);
    }
    struct config *config = command_load_config(arguments, NULL, &error);
    if (config != NULL && lists) {
        list(config);
    }
    bool is_done = config != NULL && (lists || describe(config, words[0], words[1], &error));
    config_release(config);
    return is_done ? command_finish_printing() : command_fail(&error);
}

const struct command schema_command = {
    .name = "schema",
    .summary = "List, show or export schemas",
    .operands = " list | show NAME|FILE | export NAME|FILE",
    .details = "show prints the types and their fields, or a schema file's first mistake. export\n"
               "prints JSON Schema 2020-12, for producers in other languages.\n",
    .examples = "  loadnorm schema show leverege\n"
                "  loadnorm schema export doors.yaml > doors.schema.json\n",
    .run = run_schema,
};
