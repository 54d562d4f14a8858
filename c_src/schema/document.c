#include "schema/document.h"

#include "base/nearest.h"

#include <stdarg.h>
#include <stdio.h>

/* libyaml gives an encoding fault as an offset, and every other one as a line. */
static size_t failed_line(const yaml_parser_t *parser, struct text source)
{
    if (parser->error != YAML_READER_ERROR) {
        return parser->problem_mark.line + 1;
    }
    size_t line = 1;
    for (size_t i = 0; i < parser->problem_offset && i < source.size; i++) {
        line += source.data[i] == '\n';
    }
    return line;
}

struct event_counts {
    int depth;
    int anchor_count;
    int document_count;
};

/* Returns what is wrong with the event, or NULL. */
static const char *check_event(struct event_counts *counts, const yaml_event_t *event)
{
    enum {
        MAX_DEPTH = 100,
        MAX_ANCHORS = 1024
    };
    const yaml_char_t *anchor = NULL;
    const yaml_char_t *tag = NULL;
    bool has_content = true;
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
        has_content = event->data.scalar.length > 0;
    } else if (event->type == YAML_SEQUENCE_START_EVENT ||
               event->type == YAML_MAPPING_START_EVENT) {
        anchor = event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                          : event->data.mapping_start.anchor;
        counts->depth++;
    } else {
        counts->depth -=
            event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT;
        counts->document_count += event->type == YAML_DOCUMENT_START_EVENT;
        return NULL;
    }
    counts->anchor_count += anchor != NULL;
    if (counts->depth > MAX_DEPTH || counts->anchor_count > MAX_ANCHORS) {
        return "the YAML may be nested 100 deep, and have 1024 anchors";
    }
    if (tag != NULL) {
        return "YAML's tags are not supported; for text, use quotes";
    }
    return has_content && counts->document_count > 1 ? "expected one YAML document, found a second"
                                                     : NULL;
}

/* libyaml takes quadratic time over deep nesting and many anchors, and its loader passes over tags
 * and later documents. So its events are looked at first. Bad YAML is left for the load to report.
 */
static bool check_events(const struct document *document, yaml_parser_t *parser)
{
    struct event_counts counts = {0};
    yaml_event_t event;
    while (yaml_parser_parse(parser, &event)) {
        const char *fault = check_event(&counts, &event);
        bool is_last = event.type == YAML_STREAM_END_EVENT;
        if (fault != NULL) {
            error_at(document->error, document->file, event.start_mark.line + 1, "%s", fault);
        }
        yaml_event_delete(&event);
        if (fault != NULL || is_last) {
            return fault == NULL;
        }
    }
    return true;
}

static bool start_parser(const struct document *document, yaml_parser_t *parser, struct text source)
{
    if (!yaml_parser_initialize(parser)) {
        error_fail(document->error, "out of memory");
        return false;
    }
    yaml_parser_set_input_string(parser, (const unsigned char *)source.data, source.size);
    return true;
}

bool document_open(struct document *document, struct arena *arena, const char *file,
                   struct text source, struct error *error)
{
    *document = (struct document){.file = file, .arena = arena, .error = error};
    yaml_parser_t parser;
    if (!start_parser(document, &parser, source)) {
        return false;
    }
    bool is_supported = check_events(document, &parser);
    yaml_parser_delete(&parser);
    if (!is_supported || !start_parser(document, &parser, source)) {
        return false;
    }
    bool loaded = yaml_parser_load(&parser, &document->yaml);
    if (!loaded) {
        error_at(document->error, document->file, failed_line(&parser, source), "bad YAML: %s",
                 parser.problem != NULL ? parser.problem : "out of memory");
    } else if (yaml_document_get_root_node(&document->yaml) == NULL) {
        error_at(document->error, document->file, 1, "the file is empty");
        document_close(document);
        loaded = false;
    }
    yaml_parser_delete(&parser);
    return loaded;
}

void document_close(struct document *document)
{
    yaml_document_delete(&document->yaml);
}

bool document_fail(const struct document *document, const yaml_node_t *node, const char *format,
                   ...)
{
    char cause[sizeof document->error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_at(document->error, document->file, node->start_mark.line + 1, "%s", cause);
    return false;
}

void *document_allocate(const struct document *document, size_t count, size_t item_size)
{
    void *items = arena_array(document->arena, count, item_size);
    return allocated(items, document->error) ? items : NULL;
}

const char *document_keep(const struct document *document, const struct buf *text)
{
    const char *copy = text->failed ? NULL : arena_string(document->arena, buf_text(text));
    return allocated(copy, document->error) ? copy : NULL;
}

const char *document_format(const struct document *document, const char *format, ...)
{
    char string[sizeof((struct error){0}.message)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(string, sizeof string, format, arguments);
    va_end(arguments);
    return document_keep(document,
                         &(struct buf){.data = string, .size = utf8_valid_size(text_of(string))});
}

static bool has_type(const struct document *document, const yaml_node_t *node,
                     yaml_node_type_t type)
{
    static const char *const names[] = {[YAML_NO_NODE] = "nothing",
                                        [YAML_SCALAR_NODE] = "a single value",
                                        [YAML_SEQUENCE_NODE] = "a list",
                                        [YAML_MAPPING_NODE] = "a mapping"};
    return node->type == type ||
           document_fail(document, node, "expected %s, found %s", names[type], names[node->type]);
}

bool document_scalar(const struct document *document, const yaml_node_t *node, struct text *text)
{
    if (!has_type(document, node, YAML_SCALAR_NODE)) {
        return false;
    }
    *text = (struct text){(const char *)node->data.scalar.value, node->data.scalar.length};
    return true;
}

static void fail_choice(const struct document *document, const yaml_node_t *node, const char *what,
                        struct text word, const char *const *words, size_t count)
{
    struct nearest nearest = nearest_among(word, words, count);
    struct buf valid = {0};
    for (size_t i = 0; i < count && nearest.best.data == NULL; i++) {
        buf_append_format(&valid, "%s%s", i == 0 ? "; expected " : list_separator(i, count, " or "),
                          words[i]);
    }
    document_fail(document, node, "unknown %s \"%s\"%s%.*s", what, text_show(word).string,
                  nearest_hint(&nearest).string, (int)valid.size, buf_text(&valid).data);
    buf_free(&valid);
}

bool document_choice(const struct document *document, const yaml_node_t *node, const char *what,
                     const char *const *words, size_t count, size_t *index)
{
    struct text word;
    if (!document_scalar(document, node, &word)) {
        return false;
    }
    *index = text_index(word, words, count);
    if (*index == count) {
        fail_choice(document, node, what, word, words, count);
    }
    return *index < count;
}

bool document_boolean(const struct document *document, const yaml_node_t *node, bool *value)
{
    struct text word = text_of(*value ? "true" : "false");
    if (node != NULL && !document_scalar(document, node, &word)) {
        return false;
    }
    *value = text_is(word, "true");
    if (!*value && !text_is(word, "false")) {
        return document_fail(document, node, "expected true or false, found \"%s\"",
                             text_show(word).string);
    }
    return true;
}

bool document_count(const struct document *document, const yaml_node_t *node, yaml_node_type_t type,
                    size_t *count)
{
    if (!has_type(document, node, type)) {
        return false;
    }
    *count = type == YAML_SEQUENCE_NODE
                 ? (size_t)(node->data.sequence.items.top - node->data.sequence.items.start)
                 : (size_t)(node->data.mapping.pairs.top - node->data.mapping.pairs.start);
    return true;
}

bool document_count_some(const struct document *document, const yaml_node_t *node,
                         yaml_node_type_t type, const char *what, size_t *count)
{
    if (!document_count(document, node, type, count)) {
        return false;
    }
    return *count > 0 || document_fail(document, node, "expected at least one %s", what);
}

const yaml_node_t *document_item(struct document *document, const yaml_node_t *list, size_t index)
{
    return yaml_document_get_node(&document->yaml, list->data.sequence.items.start[index]);
}

const yaml_node_t *document_key(struct document *document, const yaml_node_t *map, size_t index)
{
    return yaml_document_get_node(&document->yaml, map->data.mapping.pairs.start[index].key);
}

const yaml_node_t *document_value(struct document *document, const yaml_node_t *map, size_t index)
{
    return yaml_document_get_node(&document->yaml, map->data.mapping.pairs.start[index].value);
}

bool document_record(struct document *document, const yaml_node_t *map, const char *const *keys,
                     size_t count, size_t required, const yaml_node_t **values)
{
    size_t pair_count = 0;
    if (!document_count(document, map, YAML_MAPPING_NODE, &pair_count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = NULL;
    }
    for (size_t i = 0; i < pair_count; i++) {
        const yaml_node_t *key = document_key(document, map, i);
        size_t index = 0;
        if (!document_choice(document, key, "key", keys, count, &index)) {
            return false;
        }
        if (values[index] != NULL) {
            return document_fail(document, key, "repeated key \"%s\"", keys[index]);
        }
        values[index] = document_value(document, map, i);
    }
    for (size_t i = 0; i < required; i++) {
        if (values[i] == NULL) {
            return document_fail(document, map, "missing key \"%s\"", keys[i]);
        }
    }
    return true;
}
