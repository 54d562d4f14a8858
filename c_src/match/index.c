#include "match/index.h"

#include <sys/queue.h>

enum {
    MAX_LEVELS = 8,
    /* A rule gets this many paths for each term of its longest condition, at most. */
    MAX_FANOUT = 8,
    FEW_PATHS = 64,
};

struct hook {
    LIST_ENTRY(hook) link;
    void *owner;
    struct junction *junction;
};

struct junction {
    struct table_key key; /* its parent or NULL, and its term's address */
    LIST_HEAD(, hook) hooks;
    LIST_HEAD(, junction) children;
    size_t child_count;
    struct term *term;
    LIST_ENTRY(junction) sibling;
};

static struct table_key edge(const struct junction *parent, const struct term *term)
{
    return (struct table_key){.owner = (void *)parent, .number = (uintptr_t)term};
}

static struct junction *obtain(struct index *index, struct junction *parent, struct term *term)
{
    struct junction *junction =
        table_obtain(&index->junctions, edge(parent, term), sizeof *junction);
    if (junction == NULL || junction->term != NULL) {
        return junction;
    }
    junction->term = term;
    if (parent != NULL) {
        LIST_INSERT_HEAD(&parent->children, junction, sibling);
        parent->child_count++;
    } else {
        term->junction = junction;
    }
    return junction;
}

static void prune(struct index *index, struct junction *junction)
{
    while (junction != NULL && LIST_EMPTY(&junction->hooks) && junction->child_count == 0) {
        struct junction *parent = junction->key.owner;
        if (parent != NULL) {
            LIST_REMOVE(junction, sibling);
            parent->child_count--;
        } else {
            junction->term->junction = NULL;
        }
        table_remove(&index->junctions, junction);
        junction = parent;
    }
}

/* How many rules name one of its terms, on average. */
static size_t commonness(const struct condition *condition)
{
    size_t uses = 0;
    for (size_t i = 0; i < condition->term_count; i++) {
        uses += ((const struct term *)condition->terms[i])->uses;
    }
    return condition->term_count > 0 ? uses / condition->term_count : 0;
}

/* A bit for each condition that goes on the paths, and how many paths that makes. Those that other
 * rules share least are taken first, as they are what tells this rule from them. */
static uint64_t choose_conditions(const struct listing *listing, size_t *path_count)
{
    const struct condition *conditions = listing->conditions;
    size_t ranks[MAX_CONDITIONS] = {0};
    size_t most = FEW_PATHS;
    for (size_t i = 0; i < listing->condition_count; i++) {
        ranks[i] = commonness(&conditions[i]);
        most = conditions[i].term_count * MAX_FANOUT > most ? conditions[i].term_count * MAX_FANOUT
                                                            : most;
    }
    uint64_t chosen = 0;
    *path_count = 1;
    for (size_t left = listing->condition_count;
         left > 0 && __builtin_popcountll(chosen) < MAX_LEVELS; left--) {
        size_t next = 0;
        for (size_t i = 1; i < listing->condition_count; i++) {
            next = ranks[i] < ranks[next] ? i : next;
        }
        ranks[next] = SIZE_MAX;
        if (conditions[next].term_count <= most / *path_count) {
            chosen |= UINT64_C(1) << next;
            *path_count *= conditions[next].term_count;
        }
    }
    return chosen;
}

static bool hang(struct index *index, struct listing *listing, struct junction *at, uint64_t left)
{
    if (left == 0) {
        struct hook *hook = &listing->hooks[listing->hook_count++];
        *hook = (struct hook){.owner = listing->owner, .junction = at};
        LIST_INSERT_HEAD(&at->hooks, hook, link);
        return true;
    }
    const struct condition *condition = &listing->conditions[__builtin_ctzll(left)];
    for (size_t i = 0; i < condition->term_count; i++) {
        struct junction *next = obtain(index, at, condition->terms[i]);
        if (next == NULL || !hang(index, listing, next, left & (left - 1))) {
            return false;
        }
    }
    return true;
}

bool index_add(struct index *index, struct listing *listing, struct arena *arena)
{
    size_t path_count = 0;
    uint64_t chosen = choose_conditions(listing, &path_count);
    listing->is_partial = (size_t)__builtin_popcountll(chosen) < listing->condition_count;
    listing->hooks = arena_array(arena, path_count, sizeof *listing->hooks);
    return listing->hooks != NULL && chosen != 0 && hang(index, listing, NULL, chosen);
}

void index_remove(struct index *index, struct listing *listing)
{
    for (size_t i = 0; i < listing->hook_count; i++) {
        LIST_REMOVE(&listing->hooks[i], link);
        prune(index, listing->hooks[i].junction);
    }
}

/* Goes through the junction's children or through the facts, whichever are fewer. */
static void visit(const struct index *index, const struct junction *junction,
                  const struct pointers *facts, struct pointers *owners)
{
    if (junction == NULL) {
        return;
    }
    for (const struct hook *at = LIST_FIRST(&junction->hooks); at; at = LIST_NEXT(at, link)) {
        pointers_add(owners, at->owner);
    }
    if (junction->child_count > facts->count) {
        for (size_t i = 0; i < facts->count; i++) {
            visit(index, table_find(&index->junctions, edge(junction, facts->items[i])), facts,
                  owners);
        }
        return;
    }
    for (const struct junction *at = LIST_FIRST(&junction->children); at;
         at = LIST_NEXT(at, sibling)) {
        if (pointers_have(facts->items, facts->count, at->term)) {
            visit(index, at, facts, owners);
        }
    }
}

void index_search(const struct index *index, const struct pointers *facts, struct pointers *owners)
{
    for (size_t i = 0; i < facts->count; i++) {
        visit(index, ((const struct term *)facts->items[i])->junction, facts, owners);
    }
}

void index_free(struct index *index)
{
    table_free(&index->junctions);
}
