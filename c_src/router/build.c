#include "router/build.h"

#include "match/xpath.h"

static void keep(struct pointers *acquired, void *item)
{
    if (item != NULL) {
        pointers_add(acquired, item);
    }
    acquired->failed |= item == NULL;
}

/* Acquires a child and releases its parent. NULL stays NULL. */
static struct match_field *descend(struct predicates *predicates, struct match_field *parent,
                                   struct text name)
{
    struct match_field *child = parent != NULL ? field_acquire(predicates, parent, name) : NULL;
    if (child != NULL) {
        field_release(predicates, parent);
    }
    return child;
}

/* A property's name may be several keys with dots between them. Releases `field`. */
static struct match_field *acquire_by_name(struct predicates *predicates, struct match_field *field,
                                           struct text name)
{
    bool has_keys = field->kind == FIELD_PROPERTY;
    for (const char *dot = NULL; has_keys && (dot = memchr(name.data, '.', name.size)) != NULL;
         name = text_between(dot + 1, name.data + name.size)) {
        field = descend(predicates, field, text_between(name.data, dot));
    }
    return descend(predicates, field, name);
}

static struct match_field *acquire_field(struct predicates *predicates,
                                         const struct control *control, const struct token *trigger)
{
    const struct tape *tape = &control->tape;
    struct text type = token_text(tape, control_find(control, trigger, "valueType"));
    size_t kind = text_index(type, field_kind_words, FIELD_KIND_COUNT);
    struct match_field *field = &predicates->roots[kind];
    if (kind != FIELD_PROPERTY && kind != FIELD_ATTRIBUTE) {
        return field;
    }
    const struct token *name = control_find(control, trigger, "propertyName");
    if (name->kind == TOKEN_ARRAY) {
        for (size_t i = 0; i < name->size; i++) {
            field = descend(predicates, field, token_text(tape, name + 1 + i));
        }
        return field;
    }
    return acquire_by_name(predicates, field, token_text(tape, name));
}

static void acquire_value(struct predicates *predicates, struct control *control,
                          struct match_field *field, const struct token *value,
                          struct pointers *acquired)
{
    struct text text;
    enum predicate_form form = predicate_of_value(&control->tape, value, &control->scratch, &text);
    keep(acquired,
         control->scratch.failed ? NULL : predicate_acquire(predicates, field, form, text));
}

static void acquire_values(struct predicates *predicates, struct control *control,
                           struct match_field *field, const struct token *list,
                           struct pointers *acquired)
{
    for (size_t i = 0; list != NULL && i < list->size; i++) {
        acquire_value(predicates, control, field, list + 1 + i, acquired);
    }
}

void acquire_trigger_predicates(struct predicates *predicates, struct control *control,
                                struct pointers *acquired)
{
    const struct token *triggers = control_find(control, control->root, "triggers");
    for (const struct token *at = triggers + 1; at < triggers + triggers->span; at += at->span) {
        struct match_field *field = acquire_field(predicates, control, at);
        if (field == NULL) {
            acquired->failed = true;
            return;
        }
        const struct token *value = control_find(control, at, "value");
        const struct token *prefix = control_find(control, at, "prefix");
        if (value != NULL) {
            acquire_value(predicates, control, field, value, acquired);
        }
        if (prefix != NULL) {
            keep(acquired, predicate_acquire(predicates, field, PREDICATE_PREFIX,
                                             token_text(&control->tape, prefix)));
        }
        acquire_values(predicates, control, field, control_find(control, at, "values"), acquired);
        field_release(predicates, field);
    }
}

/* A path is a prefix of the changes at or below it. Each path above it is an exact predicate, which
 * only a change that removes or replaces can hit. */
static void acquire_xpath(struct predicates *predicates, struct text plain,
                          struct pointers *acquired)
{
    struct match_field *change = &predicates->roots[FIELD_CHANGE];
    keep(acquired, predicate_acquire(predicates, change, PREDICATE_PREFIX, plain));
    for (size_t size = 0; size < plain.size; size += xpath_segment_size(text_after(plain, size))) {
        keep(acquired, predicate_acquire(predicates, change, PREDICATE_TEXT,
                                         (struct text){plain.data, size}));
    }
}

void acquire_subscription_predicates(struct predicates *predicates, struct control *control,
                                     struct pointers *acquired)
{
    const struct token *xpaths = control_find(control, control->root, "xpaths");
    for (size_t i = 0; i < xpaths->size; i++) {
        xpath_make_plain(&control->scratch, token_text(&control->tape, xpaths + 1 + i));
        if (control->scratch.failed) {
            acquired->failed = true;
            return;
        }
        acquire_xpath(predicates, buf_text(&control->scratch), acquired);
    }
    acquire_values(predicates, control, &predicates->roots[FIELD_KEY],
                   control_find(control, control->root, "cmHandles"), acquired);
}

static bool has_flag(const struct control *control, const struct token *entry, const char *name,
                     enum token_kind kind)
{
    const struct token *flag = control_find(control, entry, name);
    return flag != NULL && flag->kind == kind;
}

static void acquire_entries(struct predicates *predicates, const struct control *control,
                            struct match_field *parent, const struct token *list,
                            struct pointers *acquired)
{
    for (struct entries entries = entries_of(list); entries_next(control, &entries);) {
        struct text name = token_text(&control->tape, entries.name);
        struct match_field *field = field_acquire(predicates, parent, name);
        bool is_trigger = has_flag(control, entries.entry, "activityTrigger", TOKEN_TRUE);
        /* A name with dots may be one key, or several as in a trigger. */
        if (is_trigger && memchr(name.data, '.', name.size) != NULL) {
            parent->uses++;
            keep(acquired, acquire_by_name(predicates, parent, name));
        }
        if (field != NULL && !has_flag(control, entries.entry, "isObject", TOKEN_FALSE)) {
            acquire_entries(predicates, control, field,
                            control_find(control, entries.entry, "properties"), acquired);
        }
        if (field == NULL || is_trigger) {
            keep(acquired, field);
        } else {
            field_release(predicates, field);
        }
    }
}

void acquire_activity_triggers(struct predicates *predicates, const struct control *control,
                               struct pointers *acquired)
{
    const struct token *settings = control_find(control, control->root, "msgCfg");
    acquire_entries(predicates, control, &predicates->roots[FIELD_PROPERTY],
                    control_find(control, settings, "properties"), acquired);
    acquire_entries(predicates, control, &predicates->roots[FIELD_ATTRIBUTE],
                    control_find(control, settings, "messageAttributes"), acquired);
}
