/* Reading a YAML document through libyaml, with an error that names the line for whatever is not
 * as expected. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

#include <yaml.h>

struct document {
    yaml_document_t yaml;
    const char *file;
    struct arena *arena; /* for what is built from the document */
    struct error *error;
};

/* `file` names the source in errors. Close the document only after success. */
bool document_open(struct document *document, struct arena *arena, const char *file,
                   struct text source, struct error *error);
void document_close(struct document *document);

/* Sets the error, at the node's line. Returns false. */
bool document_fail(const struct document *document, const yaml_node_t *node, const char *format,
                   ...) __attribute__((format(printf, 3, 4)));

/* arena_array, with the error set on failure. */
void *document_allocate(const struct document *document, size_t count, size_t item_size);

/* These copy text likewise. The first cuts it to the size of an error's message. */
const char *document_format(const struct document *document, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *document_keep(const struct document *document, const struct buf *text);

bool document_scalar(const struct document *document, const yaml_node_t *node, struct text *text);

static inline bool document_is_unquoted(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

/* Finds a scalar among `words`. `what` names them in the error. */
bool document_choice(const struct document *document, const yaml_node_t *node, const char *what,
                     const char *const *words, size_t count, size_t *index);

/* Leaves `*value` alone when `node` is NULL. */
bool document_boolean(const struct document *document, const yaml_node_t *node, bool *value);

/* How many items or pairs a node has. Fails unless it is of `type`. */
bool document_count(const struct document *document, const yaml_node_t *node, yaml_node_type_t type,
                    size_t *count);

/* The same, and fails for none. `what` names one of them. */
bool document_count_some(const struct document *document, const yaml_node_t *node,
                         yaml_node_type_t type, const char *what, size_t *count);

const yaml_node_t *document_item(struct document *document, const yaml_node_t *list, size_t index);
const yaml_node_t *document_key(struct document *document, const yaml_node_t *map, size_t index);
const yaml_node_t *document_value(struct document *document, const yaml_node_t *map, size_t index);

/* Reads a mapping with fixed keys, the first `required` of which must be there. Sets `values[i]`
 * for `keys[i]`, to NULL when it is absent. */
bool document_record(struct document *document, const yaml_node_t *map, const char *const *keys,
                     size_t count, size_t required, const yaml_node_t **values);
