#include "beam/node/options.h"

#include "base/bounds.h"
#include "topic/source.h"

static bool is_atom(struct text term, const char *name)
{
    return etf_read_atom(&term, name);
}

static bool read_boolean(struct text term, bool *value)
{
    *value = is_atom(term, "true");
    return *value || is_atom(term, "false");
}

static bool read_from(struct text term, struct subscription_options *options)
{
    if (is_atom(term, "beginning") || is_atom(term, "end")) {
        options->start = is_atom(term, "end") ? FROM_END : FROM_BEGINNING;
        return true;
    }
    options->start = FROM_TIMESTAMP;
    return etf_read_tuple(&term, 2) && etf_read_atom(&term, "timestamp") &&
           etf_read_integer(&term, &options->timestamp);
}

static bool read_follow(struct text term, struct subscription_options *options)
{
    return read_boolean(term, &options->follows);
}

static bool read_rows(struct text term, struct subscription_options *options)
{
    return read_boolean(term, &options->as_rows);
}

static bool read_group(struct text term, struct subscription_options *options)
{
    return is_atom(term, "nil") || read_name(&term, &options->group);
}

static bool read_partition(struct text term, struct subscription_options *options)
{
    int64_t number = 0;
    if (is_atom(term, "all") || is_atom(term, "nil")) {
        options->partition = is_atom(term, "all") ? ALL_PARTITIONS : ONLY_PARTITION;
        return true;
    }
    bool is_valid = etf_read_integer(&term, &number) && number >= 0 && number <= INT32_MAX;
    options->partition = (int32_t)number;
    return is_valid;
}

static bool read_option(struct text term, struct subscription_options *options, struct error *error)
{
    static const struct {
        const char *key;
        bool (*read)(struct text, struct subscription_options *);
        const char *expected;
    } known[] = {
        {"from", read_from, "from: :beginning, :end or {:timestamp, ms}"},
        {"follow", read_follow, "follow: true or false"},
        {"group", read_group, "group: a binary of " TOPIC_RULE},
        {"partition", read_partition, "partition: a number or :all"},
        {"rows", read_rows, "rows: true or false"},
    };
    struct term_head key;
    bool is_pair = etf_read_tuple(&term, 2) && etf_read_head(&term, &key) && key.kind == TERM_ATOM;
    for (size_t i = 0; is_pair && i < COUNT_OF(known); i++) {
        if (text_is(key.bytes, known[i].key)) {
            return known[i].read(term, options) || refuse_request(error, known[i].expected);
        }
    }
    return refuse_request(error, "the option from, follow, group or partition");
}

bool subscription_options_read(const struct config *config, struct text arguments,
                               struct subscription_options *options, struct error *error)
{
    struct term_head name;
    struct list_reader list;
    *options = (struct subscription_options){.follows = true, .partition = ONLY_PARTITION};
    if (!etf_read_head(&arguments, &name) || name.kind != TERM_BINARY ||
        !list_open(&list, arguments)) {
        return refuse_request(error, "a pipeline's name as a binary and a list of options");
    }
    for (struct text option; list_next(&list, &option);) {
        if (!read_option(option, options, error)) {
            return false;
        }
    }
    options->pipeline = config_find_pipeline(config, name.bytes, error);
    return options->pipeline != NULL;
}
