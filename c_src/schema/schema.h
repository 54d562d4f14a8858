/* A message family, compiled from YAML. Immutable once loaded, so threads may share it. */
#pragma once

#include "base/arena.h"
#include "base/nearest.h"
#include "base/problem.h"

#include <stdint.h>

/* A field's or a type's name, which becomes an atom. It needs no escaping in JSON. */
struct name {
    struct text text; /* with eight zeros after it */
    uint64_t prefix;  /* as key_prefix gives it */
    uint16_t index;   /* in the schema's `names` */
};

enum rule_form {
    RULE_PLAIN, /* the JSON type is all that counts */
    RULE_TIME,
    RULE_ARRAY,
    RULE_ALTERNATIVES,
};

/* What a value must be. Rules form a tree, and checking follows it without going back. */
struct rule {
    enum rule_form form;
    unsigned kinds;       /* a bit for each enum token_kind that it takes */
    const char *expected; /* "a string" */
    /* An array's one rule for its items, or alternatives that share no kind. */
    const struct rule *children;
    size_t child_count;
};

struct field {
    struct name name;
    struct rule rule;
};

/* One type in one version. */
struct variant {
    struct text version; /* padded like a name; empty in a schema without versions */
    struct name type;
    const struct field *fields;
    size_t field_count;
};

enum unknown_fields {
    UNKNOWN_DROP,
    UNKNOWN_KEEP,
    UNKNOWN_REJECT,
};

extern const char *const unknown_fields_words[UNKNOWN_REJECT + 1];

enum {
    MAX_SCHEMA_NAMES = 1024
};

struct schema {
    bool versioned;
    struct name version_field;
    struct name type_field;
    struct name time_field;
    enum unknown_fields unknown_fields;
    const struct variant *variants;
    size_t variant_count;
    const struct name *names;
    size_t name_count;
};

/* The result lives in `arena`. `file` names the source in problems. */
const struct schema *schema_compile(struct arena *arena, const char *file, struct text yaml,
                                    struct problem *problem);

const struct schema *schema_load(struct arena *arena, const char *path, struct problem *problem);

/* Whether a word that names a schema is a file's path rather than a built-in. */
bool schema_is_path(const char *word);

/* The type of this name, in any version, or NULL with `nearest` offered every type. */
const struct name *schema_find_type(const struct schema *schema, struct text name,
                                    struct nearest *nearest);

/* The files in priv/schemas, which the build embeds. */
struct builtin_schema {
    const char *name;
    struct text yaml;
};

extern const struct builtin_schema builtin_schemas[];
extern const size_t builtin_schema_count;

#define DEFAULT_SCHEMA "load_topic"
