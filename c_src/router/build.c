#include "router/build.h"

#include "router/xpath.h"

static void keep(struct pointers *taken, void *item)
{
    if (item != NULL) {
        pointers_add(taken, item);
    }
    taken->failed |= item == NULL;
}

/* Takes a child in place of its parent. NULL stays NULL. */
static struct subject *descend(struct predicates *predicates, struct subject *parent,
                               struct text name)
{
    struct subject *child = parent != NULL ? subject_take(predicates, parent, name) : NULL;
    if (child != NULL) {
        subject_release(predicates, parent);
    }
    return child;
}

/* A property's name may be several keys with dots between them. Takes the place of `subject`. */
static struct subject *take_by_name(struct predicates *predicates, struct subject *subject,
                                    struct text name)
{
    bool has_keys = subject->source == FIELD_PROPERTY;
    for (const char *dot = NULL; has_keys && (dot = memchr(name.data, '.', name.size)) != NULL;
         name = text_between(dot + 1, name.data + name.size)) {
        subject = descend(predicates, subject, text_between(name.data, dot));
    }
    return descend(predicates, subject, name);
}

static struct subject *take_subject(struct predicates *predicates, const struct control *control,
                                    const struct token *trigger)
{
    const struct tape *tape = &control->tape;
    struct text type = token_text(tape, control_find(control, trigger, "valueType"));
    size_t source = text_index(type, field_kind_words, FIELD_KIND_COUNT);
    struct subject *subject = &predicates->roots[source];
    if (source != FIELD_PROPERTY && source != FIELD_ATTRIBUTE) {
        return subject;
    }
    const struct token *name = control_find(control, trigger, "propertyName");
    if (name->kind == TOKEN_ARRAY) {
        for (size_t i = 0; i < name->size; i++) {
            subject = descend(predicates, subject, token_text(tape, name + 1 + i));
        }
        return subject;
    }
    return take_by_name(predicates, subject, token_text(tape, name));
}

static void take_value(struct predicates *predicates, struct control *control,
                       struct subject *subject, const struct token *value, struct pointers *taken)
{
    struct text text;
    enum predicate_form form = predicate_of_value(&control->tape, value, &control->scratch, &text);
    keep(taken, control->scratch.failed ? NULL : predicate_take(predicates, subject, form, text));
}

static void take_values(struct predicates *predicates, struct control *control,
                        struct subject *subject, const struct token *list, struct pointers *taken)
{
    for (size_t i = 0; list != NULL && i < list->size; i++) {
        take_value(predicates, control, subject, list + 1 + i, taken);
    }
}

void take_trigger_predicates(struct predicates *predicates, struct control *control,
                             struct pointers *taken)
{
    const struct token *triggers = control_find(control, control->root, "triggers");
    for (const struct token *at = triggers + 1; at < triggers + triggers->span; at += at->span) {
        struct subject *subject = take_subject(predicates, control, at);
        if (subject == NULL) {
            taken->failed = true;
            return;
        }
        const struct token *value = control_find(control, at, "value");
        const struct token *prefix = control_find(control, at, "prefix");
        if (value != NULL) {
            take_value(predicates, control, subject, value, taken);
        }
        if (prefix != NULL) {
            keep(taken, predicate_take(predicates, subject, PREDICATE_PREFIX,
                                       token_text(&control->tape, prefix)));
        }
        take_values(predicates, control, subject, control_find(control, at, "values"), taken);
        subject_release(predicates, subject);
    }
}

/* A path is a prefix of the changes at or below it. Each path above it is an exact predicate, which
 * only a change that removes or replaces is looked up by. */
static void take_xpath(struct predicates *predicates, struct text plain, struct pointers *taken)
{
    struct subject *change = &predicates->roots[FIELD_CHANGE];
    keep(taken, predicate_take(predicates, change, PREDICATE_PREFIX, plain));
    for (size_t size = 0; size < plain.size; size += xpath_segment_size(text_after(plain, size))) {
        keep(taken,
             predicate_take(predicates, change, PREDICATE_TEXT, (struct text){plain.data, size}));
    }
}

void take_subscription_predicates(struct predicates *predicates, struct control *control,
                                  struct pointers *taken)
{
    const struct token *xpaths = control_find(control, control->root, "xpaths");
    for (size_t i = 0; i < xpaths->size; i++) {
        xpath_make_plain(&control->scratch, token_text(&control->tape, xpaths + 1 + i));
        if (control->scratch.failed) {
            taken->failed = true;
            return;
        }
        take_xpath(predicates, buf_text(&control->scratch), taken);
    }
    take_values(predicates, control, &predicates->roots[FIELD_KEY],
                control_find(control, control->root, "cmHandles"), taken);
}

static bool has_flag(const struct control *control, const struct token *entry, const char *name,
                     enum token_kind kind)
{
    const struct token *flag = control_find(control, entry, name);
    return flag != NULL && flag->kind == kind;
}

static void take_entries(struct predicates *predicates, const struct control *control,
                         struct subject *parent, const struct token *list, struct pointers *taken)
{
    for (struct entries entries = {.list = list}; entries_next(control, &entries);) {
        struct text name = token_text(&control->tape, entries.name);
        struct subject *subject = subject_take(predicates, parent, name);
        bool is_starter = has_flag(control, entries.entry, "activityTrigger", TOKEN_TRUE);
        /* A name with dots may be one key, or several as in a trigger. */
        if (is_starter && memchr(name.data, '.', name.size) != NULL) {
            parent->uses++;
            keep(taken, take_by_name(predicates, parent, name));
        }
        if (subject != NULL && !has_flag(control, entries.entry, "isObject", TOKEN_FALSE)) {
            take_entries(predicates, control, subject,
                         control_find(control, entries.entry, "properties"), taken);
        }
        if (subject == NULL || is_starter) {
            keep(taken, subject);
        } else {
            subject_release(predicates, subject);
        }
    }
}

void take_starters(struct predicates *predicates, const struct control *control,
                   struct pointers *taken)
{
    const struct token *settings = control_find(control, control->root, "msgCfg");
    take_entries(predicates, control, &predicates->roots[FIELD_PROPERTY],
                 control_find(control, settings, "properties"), taken);
    take_entries(predicates, control, &predicates->roots[FIELD_ATTRIBUTE],
                 control_find(control, settings, "messageAttributes"), taken);
}
