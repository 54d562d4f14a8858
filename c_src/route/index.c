#include "route/index.h"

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

/* A bit for each condition that goes on the paths, and how many paths that makes. The longest is
 * always one, as a long list of ids is what tells a rule from others. */
static uint64_t choose_conditions(const struct listing *listing, size_t *path_count)
{
    const struct condition *conditions = listing->conditions;
    size_t longest = 0;
    for (size_t i = 0; i < listing->condition_count; i++) {
        longest = conditions[i].term_count > conditions[longest].term_count ? i : longest;
    }
    uint64_t chosen = UINT64_C(1) << longest;
    *path_count = conditions[longest].term_count;
    size_t most = *path_count * MAX_FANOUT > FEW_PATHS ? *path_count * MAX_FANOUT : FEW_PATHS;
    for (size_t i = listing->condition_count, levels = 1; i-- > 0 && levels < MAX_LEVELS;) {
        if (i != longest && conditions[i].term_count <= most / *path_count) {
            chosen |= UINT64_C(1) << i;
            *path_count *= conditions[i].term_count;
            levels++;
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
