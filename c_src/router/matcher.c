#include "router/matcher.h"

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
        if (!route->is_dormant && matcher_allows(matcher, route) &&
            (!route->needs_check ||
             matcher_check(matcher, rules, evidence->tape, &route->listing))) {
            matches->items[kept++] = route;
        }
    }
    matches->count = kept;
    if (matcher->sightings.slots != NULL) {
        matcher_forget_message(matcher);
    }
    return !matches->failed && !facts->terms.failed && !facts->scratch.failed;
}

void matcher_free(struct matcher *matcher)
{
    pointers_free(&matcher->facts.terms);
    buf_free(&matcher->facts.scratch);
    pointers_free(&matcher->matches);
}
