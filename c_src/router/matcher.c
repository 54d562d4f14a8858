#include "router/matcher.h"

bool matcher_allows(const struct matcher *matcher, const struct route *route)
{
    const struct gate *message_config = matcher->gate;
    if (message_config == NULL || !message_config->is_on || !route_is_group(route)) {
        return message_config == NULL || message_config->is_on;
    }
    for (size_t i = 0; i < route->entry.condition_count; i++) {
        const struct match_field *field = route->entry.conditions[i].field;
        if (field->kind == FIELD_SERVICE || field->kind == FIELD_TOPIC ||
            pointers_have(message_config->activity_triggers.items,
                          message_config->activity_triggers.count, field)) {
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
                 const struct match_input *input)
{
    struct hits *hits = &matcher->hits;
    struct pointers *matches = &matcher->matches;
    matcher->gate =
        rules->gates.count == 0
            ? NULL
            : table_find(&rules->gates, key_of_pair(&hits->scratch, input->service, input->topic));
    matches->count = 0;
    hits_collect(hits, &rules->predicates, input);
    index_search(&rules->index, &hits->predicates, matches);
    pointers_sort(matches, match_order);
    size_t kept = 0;
    for (size_t i = 0; i < matches->count; i++) {
        struct route *route = matches->items[i];
        if (!route->is_dormant && matcher_allows(matcher, route) &&
            (!route->needs_check || matcher_check(matcher, rules, input->tape, &route->entry))) {
            matches->items[kept++] = route;
        }
    }
    matches->count = kept;
    if (matcher->cache.slots != NULL) {
        matcher_clear_cache(matcher);
    }
    return !matches->failed && !hits->predicates.failed && !hits->scratch.failed;
}

void matcher_free(struct matcher *matcher)
{
    pointers_free(&matcher->hits.predicates);
    buf_free(&matcher->hits.scratch);
    pointers_free(&matcher->matches);
}
