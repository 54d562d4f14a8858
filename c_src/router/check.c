/* Checks a rule against the message itself, where having its predicates is not enough. */
#include "router/matcher.h"

/* With more elements and more candidates than this, an array is surveyed once, and each rule looks
 * only at the elements that have a predicate of its rarest condition. */
enum {
    FEW = 16
};

struct trial {
    struct matcher *matcher;
    const struct predicates *predicates;
    const struct tape *tape;
    const struct condition *conditions;
};

/* The elements of an array that make a predicate true. With no predicate, it marks the array as
 * surveyed. */
struct cached {
    struct table_key key; /* the array, and the predicate's address */
    struct pointers elements;
};

static bool have_any(void *const *sorted, size_t sorted_count, void *const *predicates,
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (pointers_have(sorted, sorted_count, predicates[i])) {
            return true;
        }
    }
    return false;
}

bool matcher_satisfies(const struct matcher *matcher, const struct condition *condition)
{
    const struct pointers *hits = &matcher->hits.predicates;
    return hits->count < condition->predicate_count
               ? have_any(condition->predicates, condition->predicate_count, hits->items,
                          hits->count)
               : have_any(hits->items, hits->count, condition->predicates,
                          condition->predicate_count);
}

/* The value's predicates go after the hits for a moment. */
static bool value_satisfies(const struct trial *trial, const struct condition *condition,
                            const struct token *value)
{
    struct hits *hits = &trial->matcher->hits;
    size_t start = hits->predicates.count;
    if (value->kind != TOKEN_OBJECT) {
        hits_add_value(hits, trial->predicates, condition->subject, trial->tape, value);
    }
    bool is_satisfied = false;
    for (; hits->predicates.count > start; hits->predicates.count--) {
        is_satisfied |= pointers_have(condition->predicates, condition->predicate_count,
                                      hits->predicates.items[hits->predicates.count - 1]);
    }
    return is_satisfied;
}

static struct table_key cached_key(const struct token *array, const void *predicate)
{
    return (struct table_key){.owner = (void *)array, .number = (uintptr_t)predicate};
}

static void sight(struct matcher *matcher, struct table_key key, const struct token *element)
{
    struct cached *cached = table_obtain(&matcher->cache, key, sizeof *cached);
    struct pointers *list = cached != NULL ? &cached->elements : NULL;
    if (list != NULL && (list->count == 0 || list->items[list->count - 1] != element)) {
        pointers_add(list, (void *)element);
    }
    matcher->matches.failed |= list == NULL || list->failed;
}

static void survey(const struct trial *trial, const struct subject *at, const struct token *array)
{
    struct matcher *matcher = trial->matcher;
    struct pointers *predicates = &matcher->hits.predicates;
    size_t start = predicates->count;
    if (table_find(&matcher->cache, cached_key(array, NULL)) != NULL) {
        return;
    }
    sight(matcher, cached_key(array, NULL), array);
    for (const struct token *item = array + 1; item < array + array->span;
         item += token_span(item)) {
        hits_add_value(&matcher->hits, trial->predicates, at, trial->tape, item);
        for (; predicates->count > start; predicates->count--) {
            sight(matcher, cached_key(array, predicates->items[predicates->count - 1]), item);
        }
    }
}

static struct pointers elements_with(const struct trial *trial, const struct token *array,
                                     const void *predicate)
{
    const struct cached *found = table_find(&trial->matcher->cache, cached_key(array, predicate));
    return found != NULL ? found->elements : (struct pointers){0};
}

/* NULL when going through the array would cost no more. */
static const struct condition *find_rarest(const struct trial *trial, uint64_t set,
                                           const struct token *array)
{
    const struct condition *rarest = NULL;
    for (size_t least = array->size; set != 0; set &= set - 1) {
        const struct condition *condition = &trial->conditions[__builtin_ctzll(set)];
        size_t cost = condition->predicate_count;
        for (size_t i = 0; cost < least && i < condition->predicate_count; i++) {
            cost += elements_with(trial, array, condition->predicates[i]).count;
        }
        if (cost < least) {
            least = cost;
            rarest = condition;
        }
    }
    return rarest;
}

static bool hold_together(const struct trial *trial, uint64_t set, const struct subject *at,
                          const struct token *value);

static bool hold_on_an_element(const struct trial *trial, uint64_t set, const struct subject *at,
                               const struct token *array)
{
    const struct condition *rarest = NULL;
    if (array->size > FEW && trial->matcher->matches.count > FEW) {
        survey(trial, at, array);
        rarest = find_rarest(trial, set, array);
    }
    bool holds = false;
    for (size_t i = 0; rarest != NULL && !holds && i < rarest->predicate_count; i++) {
        struct pointers elements = elements_with(trial, array, rarest->predicates[i]);
        for (size_t j = 0; !holds && j < elements.count; j++) {
            holds = hold_together(trial, set, at, elements.items[j]);
        }
    }
    for (const struct token *item = array + 1;
         rarest == NULL && !holds && item < array + array->span; item += token_span(item)) {
        holds = hold_together(trial, set, at, item);
    }
    return holds;
}

/* The child of `at` on the way to a subject at or below it, or NULL. */
static const struct subject *step_towards(const struct subject *at, const struct subject *subject)
{
    while (subject != NULL && subject_parent(subject) != at) {
        subject = subject_parent(subject);
    }
    return subject;
}

/* Those of the conditions in `set` that go the same way from `at`. */
static uint64_t going_through(const struct trial *trial, uint64_t set, const struct subject *at,
                              const struct subject *step)
{
    uint64_t found = 0;
    for (; set != 0; set &= set - 1) {
        int i = __builtin_ctzll(set);
        found |= (uint64_t)(step_towards(at, trial->conditions[i].subject) == step) << i;
    }
    return found;
}

/* Whether all the conditions in `set`, which are at or below `at`, hold on the value there. */
static bool hold_together(const struct trial *trial, uint64_t set, const struct subject *at,
                          const struct token *value)
{
    if (value->kind == TOKEN_ARRAY) {
        return hold_on_an_element(trial, set, at, value);
    }
    for (uint64_t together = 0; set != 0; set &= ~together) {
        const struct condition *first = &trial->conditions[__builtin_ctzll(set)];
        const struct subject *step = step_towards(at, first->subject);
        const struct token *member =
            step != NULL ? tape_find_received(trial->tape, value, step->key.text) : NULL;
        together = going_through(trial, set, at, step);
        if (step == NULL ? !value_satisfies(trial, first, value)
                         : member == NULL || !hold_together(trial, together, step, member)) {
            return false;
        }
    }
    return true;
}

bool matcher_check(struct matcher *matcher, const struct rules *rules, const struct tape *tape,
                   const struct index_entry *entry)
{
    struct trial trial = {matcher, &rules->predicates, tape, entry->conditions};
    uint64_t properties = 0;
    for (size_t i = 0; i < entry->condition_count; i++) {
        if (entry->conditions[i].subject->source == FIELD_PROPERTY) {
            properties |= UINT64_C(1) << i;
        } else if (!matcher_satisfies(matcher, &entry->conditions[i])) {
            return false;
        }
    }
    return hold_together(&trial, properties, &rules->predicates.roots[FIELD_PROPERTY],
                         tape->tokens);
}

void matcher_forget_message(struct matcher *matcher)
{
    size_t index = 0;
    for (struct cached *at = NULL; (at = table_next(&matcher->cache, &index)) != NULL;) {
        pointers_free(&at->elements);
    }
    table_free(&matcher->cache);
}
