#include "support.h"

#include "base/bounds.h"
#include "base/file.h"
#include "config/config.h"

#include <stdlib.h>
#include <unistd.h>

#define PIPELINE "[pipelines.p]\ninput = in\ndefinition = load_topic\n"

static struct config *config;
static struct error error;

static bool load_text(struct text contents)
{
    config_release(config);
    config = config_of(contents, &error);
    return config != NULL;
}

static const struct pipeline *load(const char *contents)
{
    if (!load_text(text_of(contents))) {
        fail_msg("%s", error.message);
    }
    return config->pipelines;
}

static void the_altworx_section_is_read_however_it_is_typed(void **state)
{
#define DEFINITION "Toolbox.Normalizer.LoadTopic.Pipeline.parse_msg"
    static const char *const files[] = {
        "[pipelines.p]\ninput = in\nbig_delay_policy = adjust\ndefinition = " DEFINITION "\n",
        UTF8_BOM
        "[pipelines.p]\r\ninput = in\r\nbig_delay_policy = adjust\r\ndefinition = " DEFINITION,
        "[pipelines.p]\rinput=in\rbig_delay_policy=adjust\rdefinition=" DEFINITION "\r",
        "  [ pipelines.p ] ; ours\n  input = in\n\tbig_delay_policy: adjust \n    definition = " DEFINITION,
        "; caf\xE9\n[pipelines.p]\ninput = \"in\" ; raw\nbig_delay_policy = adjust # or pass\n\n"
        "definition = 'Elixir." DEFINITION "'\n",
        "[altworx]\nflag\nlist = [\n  [${UNSET}], \"\n]\n[timelines.main]\n[altworx]\n[pipelines]\nworkers = 2\n"
        "[pipelines.p]\ninput = in\nbig_delay_policy = adjust\ndefinition = " DEFINITION "\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const struct pipeline *pipeline = load(files[i]);
        assert_int_equal(config->pipeline_count, 1);
        assert_string_equal(pipeline->name, "p");
        assert_string_equal(pipeline->input, "in");
        assert_int_equal(pipeline->delay_policy, DELAY_ADJUST);
        assert_text(pipeline->normalizer->module, "Elixir.Toolbox.Message");
    }
}

static void defaults_fill_in_the_rest(void **state)
{
    const struct pipeline *pipeline = load(PIPELINE);
    assert_string_equal(pipeline->output, "p.normalized");
    assert_string_equal(pipeline->errors, "p.errors");
    assert_string_equal(pipeline->jitter, "p.jitter");
    assert_string_equal(pipeline->service, "p");
    assert_null(pipeline->router);
    assert_int_equal(pipeline->max_delay_ms, 300000);
    assert_int_equal(pipeline->delay_policy, DELAY_PASS);
    assert_text(pipeline->normalizer->module, "Elixir.Loadnorm.Message");
    assert_int_equal(pipeline->normalizer->max_message_bytes, 16 * MIB);
    assert_string_equal(config->data_dir, "/tmp/data");
    assert_false(config->uses_kafka);
}

static void every_key_is_read(void **state)
{
    const struct pipeline *pipeline = load(
        PIPELINE "struct = Runbox.Message\nunknown_fields = keep\ndefault_type = delete_edge\n"
                 "input_format = envelope\noutput = o-${SITE}\nerrors = e\njitter = j\n"
                 "big_delay_policy = discard\nmax_delay = 2h\nrouter = r\nservice = \"a ; b\"\n"
                 "[loadnorm]\ndata_dir = /var/x\nmax_message_bytes = 64KiB\nmetrics = localhost:1\n"
                 "[loadnorm.node]\nname = n@h.example\nlisten = 127.0.0.2\nport = 9100\n"
                 "cookie_file = secrets/cookie\n[loadnorm.kafka]\n");
    assert_text(pipeline->normalizer->module, "Elixir.Runbox.Message");
    assert_int_equal(pipeline->normalizer->unknown_fields, UNKNOWN_KEEP);
    assert_text(pipeline->normalizer->default_type->text, "delete_edge");
    assert_int_equal(pipeline->normalizer->max_message_bytes, 65536);
    assert_int_equal(pipeline->input_format, INPUT_ENVELOPE);
    assert_int_equal(pipeline->delay_policy, DELAY_DISCARD);
    assert_int_equal(pipeline->max_delay_ms, 7200000);
    assert_string_equal(formatted("%s %s %s %s %s", pipeline->output, pipeline->errors,
                                  pipeline->jitter, pipeline->router->name, pipeline->service),
                        "o-brno e j r a ; b");
    assert_string_equal(formatted("%s %s %s %s %d %s", config->data_dir, config->metrics,
                                  config->node.name, config->node.listen, config->node.port,
                                  config->node.cookie_file),
                        "/var/x localhost:1 n@h.example 127.0.0.2 9100 /tmp/secrets/cookie");
    assert_true(config->uses_kafka);
}

static void long_lines_and_names_are_read_whole(void **state)
{
    const char *brokers = formatted("%0600d:9092", 1);
    load(formatted("[pipelines.%080d]\ninput = a\ndefinition = load_topic\n; %0195d input = b\n"
                   "[pipelines.%080d]\ninput = c\ndefinition = load_topic\n"
                   "[loadnorm.kafka]\nbootstrap.servers = %s\n"
                   "sasl.jaas.config = Plain password=\"a ;b #c\"; ; comment\n",
                   1, 0, 2, brokers));
    assert_int_equal(config->pipeline_count, 2);
    assert_string_equal(config->pipelines[0].input, "a");
    assert_string_equal(config->pipelines[1].name, formatted("%080d", 2));
    assert_string_equal(config->kafka->value, brokers);
    assert_string_equal(config->kafka->next->value, "Plain password=\"a ;b #c\";");
}

static void what_is_not_ours_is_kept_apart(void **state)
{
    load(
        "[pipelines.theirs]\ndefinition = Acme.Doors.parse\nbig_delay_policy = other\nflag\n" PIPELINE
        "filter = ${UNSET}\n");
    assert_null(config_find_pipeline(config, text_of("theirs"), &error));
    assert_contains(error.message, "Acme.Doors.parse");
    assert_string_equal(config_find_pipeline(config, text_of("p"), &error)->foreign_keys->key,
                        "filter");
    assert_null(config_find_pipeline(config, text_of("thiers"), &error));
    assert_contains(error.message, "(nearest: \"theirs\")");
}

static void mistakes_are_refused_by_line(void **state)
{
    static const char *const cases[][2] = {
        {PIPELINE "big_dealy_policy = pass\n",
         ":4: unknown key \"big_dealy_policy\" in [pipelines.p] (nearest: \"big_delay_policy\")"},
        {PIPELINE "Output = o\n", ":4: unknown key \"Output\""},
        {PIPELINE "\xC2\xA0\xC2\xA0output = o\n", ":4: unknown key \"\\u00A0\\u00A0output\""},
        {PIPELINE "input = again\n", ":4: repeated key \"input\", first set on line 2"},
        {PIPELINE "\n" PIPELINE, ":5: repeated section [pipelines.p], first on line 1"},
        {PIPELINE "big_delay_policy = ajust\n",
         "be pass, adjust or discard, found \"ajust\" (nearest: \"adjust\")"},
        {PIPELINE "max_delay = 5\n", ":4: expected \"max_delay\" to be a duration"},
        {PIPELINE "max_delay = 99999999999999999999h\n", ":4: expected \"max_delay\""},
        {PIPELINE "output = ../o\n", ":4: expected \"output\" to be a name"},
        {PIPELINE "output =\n", ":4: expected \"output\""},
        {PIPELINE "output = \"o\n", ":4: the value's opening quote is never closed"},
        {PIPELINE "output = \"o\" x\n", ":4: expected nothing but a comment"},
        {PIPELINE "output = ${NOPE}\n", ":4: the environment variable NOPE is not set"},
        {PIPELINE "output = ${SITE\n", ":4: expected a variable's name"},
        {PIPELINE "struct = message\n", ":4: expected \"struct\" to be an Elixir module"},
        {PIPELINE "default_type = delete_edg\n", "(nearest: \"delete_edge\")"},
        {PIPELINE "service = caf\xE9\n", ":4: not UTF-8 text"},
        {PIPELINE "  and more\n", ":4: expected \"key = value\""},
        {"[pipelines.p]\n", ":1: [pipelines.p] needs the key \"input\""},
        {"[pipelines.p]\ninput = a\ndefinition = loadtopic\n", "(nearest: \"load_topic\")"},
        {"[pipelines.p]\ninput = a\ndefinition = none.yaml\n", ":3: cannot open /tmp/none.yaml"},
        {"[pipelines.a b]\n", ":1: expected a pipeline name"},
        {"[pipelines.p\ninput = a\n", ":1: expected a section header"},
        {"[other]\npipelines.p]\ninput = a\n", ":2: expected a section header"},
        {"input = a\n", ":1: expected a [pipelines.NAME] header"},
        {"[pipeline.p]\ninput = a\ndefinition = load_topic\n",
         ":1: unknown section [pipeline.p] (nearest: \"pipelines.NAME\")"},
        {"[pipelines_p]\ndefinition = Loadnorm.parse_msg\n", ":1: unknown section"},
        {"[pipelines.p]\ninput = a\ndefinition = LoadNorm.parse_msg\n",
         "(nearest: \"Loadnorm.parse_msg\")"},
        {PIPELINE "max_message_bytes = 1\n", ":4: \"max_message_bytes\" belongs in [loadnorm]"},
        {PIPELINE "service = it\"s ; a comment\n", ":4: a quote is never closed"},
        {PIPELINE "[other\n", ":4: expected a section header"},
        {"[loadnorm.node]\ncookie_file = ~/cookie\n", "with ${HOME} for ~"},
        {"[LoadNorm]\n", ":1: unknown section [LoadNorm] (nearest: \"loadnorm\")"},
        {"[loadnorm.metrics]\n", ":1: unknown section"},
        {"[loadnorm]\ncolour = red\n", ":2: unknown key \"colour\""},
        {"[loadnorm]\nmax_message_bytes = 257MiB\n", ":2: expected \"max_message_bytes\""},
        {"[loadnorm]\nmetrics = 9568\n", ":2: expected \"metrics\" to be HOST:PORT"},
        {"[loadnorm.node]\nname = loadnorm\n", ":2: expected \"name\" to be NAME@HOST"},
        {"[loadnorm.node]\nport = 65536\n", ":2: expected \"port\""},
        {"[loadnorm.kafka]\ngroup.id = g\n", ":2: \"group.id\" cannot be set"},
        {"[loadnorm.kafka]\nbootstrap.servers = a:9092,\n  b:9092\n",
         ":3: expected \"key = value\""},
        {"\xFF\xFE[", "not UTF-8 text (it looks like UTF-16)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(load_text(text_of(cases[i][0])));
        assert_contains(error.message, cases[i][1]);
    }
}

static void a_folder_or_an_endless_file_is_no_config(void **state)
{
    assert_null(config_load("/tmp", NULL, &error));
    assert_string_equal(error.message, "cannot read /tmp: Is a directory");
    assert_null(config_load("/dev/zero", NULL, &error));
    assert_contains(error.message, "larger than the limit");
}

static void pipelines_may_feed_others_but_not_themselves(void **state)
{
#define SECOND "[pipelines.q]\ndefinition = load_topic\n"
    static const char *const refused[][2] = {
        {PIPELINE "output = in\n", ":1: the pipeline p would feed itself: it writes the topic in"},
        {PIPELINE "jitter = in\n", "p would feed itself"},
        {PIPELINE SECOND "input = p.errors\nerrors = in\n", "which leads back to its input"},
        {PIPELINE SECOND "input = in\nerrors = p.errors\n",
         ":4: the pipelines p and q both read in"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(load_text(text_of(refused[i][0])));
        assert_contains(error.message, refused[i][1]);
    }
    const struct pipeline *pipelines =
        load(SECOND "input = p.normalized\nerrors = p.errors\n" PIPELINE);
    assert_int_equal(pipelines[0].depth, 1);
    assert_int_equal(pipelines[1].depth, 0);
}

int config_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelines_may_feed_others_but_not_themselves),
        cmocka_unit_test(the_altworx_section_is_read_however_it_is_typed),
        cmocka_unit_test(defaults_fill_in_the_rest),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(long_lines_and_names_are_read_whole),
        cmocka_unit_test(what_is_not_ours_is_kept_apart),
        cmocka_unit_test(mistakes_are_refused_by_line),
        cmocka_unit_test(a_folder_or_an_endless_file_is_no_config),
    };
    int failed = cmocka_run_group_tests_name("config", tests, NULL, NULL);
    config_release(config);
    return failed;
}
