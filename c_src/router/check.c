/* Checks a rule against the message itself, where having its terms is not enough. */
#include "router/matcher.h"

/* With more elements and more candidates than this, an array is surveyed once, and each rule looks
 * only at the elements that have a term of its rarest condition. */
enum {
    FEW = 16
};

struct trial {
    struct matcher *matcher;
    const struct terms *terms;
    const struct tape *tape;
    const struct condition *conditions;
};

/* The elements of an array that make a term true. With no term, it marks the array as surveyed. */
struct sighting {
    struct table_key key; /* the array, and the term's address */
    struct pointers elements;
};

static bool have_any(void *const *sorted, size_t sorted_count, void *const *terms, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (pointers_have(sorted, sorted_count, terms[i])) {
            return true;
        }
    }
    return false;
}

bool matcher_satisfies(const struct matcher *matcher, const struct condition *condition)
{
    const struct pointers *facts = &matcher->facts.terms;
    return facts->count < condition->term_count
               ? have_any(condition->terms, condition->term_count, facts->items, facts->count)
               : have_any(facts->items, facts->count, condition->terms, condition->term_count);
}

/* The value's terms go after the facts for a moment. */
static bool value_satisfies(const struct trial *trial, const struct condition *condition,
                            const struct token *value)
{
    struct facts *facts = &trial->matcher->facts;
    size_t start = facts->terms.count;
    if (value->kind != TOKEN_OBJECT) {
        facts_add_value(facts, trial->terms, condition->subject, trial->tape, value);
    }
    bool is_satisfied = false;
    for (; facts->terms.count > start; facts->terms.count--) {
        is_satisfied |= pointers_have(condition->terms, condition->term_count,
                                      facts->terms.items[facts->terms.count - 1]);
    }
    return is_satisfied;
}

static struct table_key sighting_key(const struct token *array, const void *term)
{
    return (struct table_key){.owner = (void *)array, .number = (uintptr_t)term};
}

static void sight(struct matcher *matcher, struct table_key key, const struct token *element)
{
    struct sighting *sighting = table_obtain(&matcher->sightings, key, sizeof *sighting);
    struct pointers *list = sighting != NULL ? &sighting->elements : NULL;
    if (list != NULL && (list->count == 0 || list->items[list->count - 1] != element)) {
        pointers_add(list, (void *)element);
    }
    matcher->matches.failed |= list == NULL || list->failed;
}

static void survey(const struct trial *trial, const struct subject *at, const struct token *array)
{
    struct matcher *matcher = trial->matcher;
    struct pointers *terms = &matcher->facts.terms;
    size_t start = terms->count;
    if (table_find(&matcher->sightings, sighting_key(array, NULL)) != NULL) {
        return;
    }
    sight(matcher, sighting_key(array, NULL), array);
    for (const struct token *item = array + 1; item < array + array->span;
         item += token_span(item)) {
        facts_add_value(&matcher->facts, trial->terms, at, trial->tape, item);
        for (; terms->count > start; terms->count--) {
            sight(matcher, sighting_key(array, terms->items[terms->count - 1]), item);
        }
    }
}

static struct pointers elements_with(const struct trial *trial, const struct token *array,
                                     const void *term)
{
    const struct sighting *found =
        table_find(&trial->matcher->sightings, sighting_key(array, term));
    return found != NULL ? found->elements : (struct pointers){0};
}

/* NULL when going through the array would cost no more. */
static const struct condition *find_rarest(const struct trial *trial, uint64_t set,
                                           const struct token *array)
{
    const struct condition *rarest = NULL;
    for (size_t least = array->size; set != 0; set &= set - 1) {
        const struct condition *condition = &trial->conditions[__builtin_ctzll(set)];
        size_t cost = condition->term_count;
        for (size_t i = 0; cost < least && i < condition->term_count; i++) {
            cost += elements_with(trial, array, condition->terms[i]).count;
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
    for (size_t i = 0; rarest != NULL && !holds && i < rarest->term_count; i++) {
        struct pointers elements = elements_with(trial, array, rarest->terms[i]);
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
                   const struct listing *listing)
{
    struct trial trial = {matcher, &rules->terms, tape, listing->conditions};
    uint64_t properties = 0;
    for (size_t i = 0; i < listing->condition_count; i++) {
        if (listing->conditions[i].subject->source == SOURCE_PROPERTY) {
            properties |= UINT64_C(1) << i;
        } else if (!matcher_satisfies(matcher, &listing->conditions[i])) {
            return false;
        }
    }
    return hold_together(&trial, properties, &rules->terms.roots[SOURCE_PROPERTY], tape->tokens);
}

void matcher_forget_message(struct matcher *matcher)
{
    size_t index = 0;
    for (struct sighting *at = NULL; (at = table_next(&matcher->sightings, &index)) != NULL;) {
        pointers_free(&at->elements);
    }
    table_free(&matcher->sightings);
}
