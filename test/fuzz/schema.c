/* A schema, then a line of "===", then messages for it, one on a line. */
#include "support.h"

#include "base/bounds.h"
#include "schema/describe.h"

static void describe(const struct schema *schema)
{
    struct buf out = {0};
    describe_as_table(&out, schema);
    out.size = 0;
    describe_as_json_schema(&out, schema, "title");
    require_json(buf_text(&out));
    buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text rest = {(const char *)data, size};
    struct arena arena = {0};
    struct error error;
    const struct schema *schema = schema_compile(&arena, "f", take_until(&rest, "\n===\n"), &error);
    if (schema == NULL) {
        require_harmless(error.message);
    } else {
        struct normalizer normalizer = {.schema = schema,
                                        .unknown_fields = schema->unknown_fields,
                                        .max_message_bytes = MIB,
                                        .module = text_of("m")};
        describe(schema);
        while (rest.size > 0) {
            exercise(&normalizer, take_until(&rest, "\n"));
        }
    }
    arena_free(&arena);
    return 0;
}
