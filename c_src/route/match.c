#include "route/match.h"

/* The checking of one route against the message. */
struct trial {
    struct facts *facts;
    const struct terms *terms;
    const struct tape *tape;
    const struct condition *conditions;
};

static bool has_any(const struct condition *condition, void *const *terms, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (pointers_have(condition->terms, condition->term_count, terms[i])) {
            return true;
        }
    }
    return false;
}

bool matcher_satisfies(const struct matcher *matcher, const struct condition *condition)
{
    return has_any(condition, matcher->facts.terms.items, matcher->facts.terms.count);
}

/* The value's terms go after the facts for a moment. */
static bool value_satisfies(const struct trial *trial, const struct condition *condition,
                            const struct token *value)
{
    struct pointers *terms = &trial->facts->terms;
    size_t start = terms->count;
    if (value->kind != TOKEN_OBJECT) {
        facts_add_value(trial->facts, trial->terms, condition->subject, trial->tape, value);
    }
    bool is_satisfied = has_any(condition, terms->items + start, terms->count - start);
    terms->count = start;
    return is_satisfied;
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
        const struct token *item = value + 1;
        while (item < value + value->span && !hold_together(trial, set, at, item)) {
            item += token_span(item);
        }
        return item < value + value->span;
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

static bool check(struct matcher *matcher, const struct rules *rules, const struct tape *tape,
                  const struct listing *listing)
{
    struct trial trial = {&matcher->facts, &rules->terms, tape, listing->conditions};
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

bool matcher_allows(const struct matcher *matcher, const struct route *route)
{
    const struct gate *gate = matcher->gate;
    if (gate == NULL || !gate->is_on || !route_is_group(route)) {
        return gate == NULL || gate->is_on;
    }
    for (size_t i = 0; i < route->listing.condition_count; i++) {
        const struct subject *subject = route->listing.conditions[i].subject;
        if (subject->source == SOURCE_SERVICE || subject->source == SOURCE_TOPIC ||
            pointers_have(gate->starters.items, gate->starters.count, subject)) {
            return true;
        }
    }
    return false;
}

static int match_order(const void *left, const void *right)
{
    const struct route *a = *(struct route *const *)left;
    const struct route *b = *(struct route *const *)right;
    int order = route_is_group(b) - route_is_group(a);
    if (order == 0 && !route_is_group(a)) {
        order = strcmp(a->destination, b->destination);
    }
    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

bool matcher_run(struct matcher *matcher, const struct rules *rules,
                 const struct evidence *evidence)
{
    struct facts *facts = &matcher->facts;
    struct pointers *matches = &matcher->matches;
    matcher->gate = rules->gates.count == 0
                        ? NULL
                        : table_find(&rules->gates, key_of_pair(&facts->scratch, evidence->service,
                                                                evidence->topic));
    matches->count = 0;
    facts_gather(facts, &rules->terms, evidence);
    index_search(&rules->index, &facts->terms, matches);
    pointers_sort(matches, match_order);
    size_t kept = 0;
    for (size_t i = 0; i < matches->count; i++) {
        struct route *route = matches->items[i];
        if (matcher_allows(matcher, route) &&
            (!route->needs_check || check(matcher, rules, evidence->tape, &route->listing))) {
            matches->items[kept++] = route;
        }
    }
    matches->count = kept;
    return !matches->failed && !facts->terms.failed && !facts->scratch.failed;
}

void matcher_free(struct matcher *matcher)
{
    pointers_free(&matcher->facts.terms);
    buf_free(&matcher->facts.scratch);
    pointers_free(&matcher->matches);
}
