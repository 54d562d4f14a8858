/* A schema for readers other than the checker. Both functions append. */
#pragma once

#include "base/buf.h"
#include "schema/schema.h"

/* For a person: a table of fields for each type. */
void describe_as_table(struct buf *out, const struct schema *schema);

/* As JSON Schema 2020-12. docs/schemas.md lists what that cannot express. `title` is UTF-8. */
void describe_as_json_schema(struct buf *out, const struct schema *schema, const char *title);
