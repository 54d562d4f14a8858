#include "match/index.h"

#include <sys/queue.h>

enum {
    MAX_LEVELS = 8,
    /* A rule gets this many paths for each predicate of its longest condition, at most. */
    MAX_FANOUT = 8,
    FEW_PATHS = 64,
};

struct leaf {
    LIST_ENTRY(leaf) link;
    void *owner;
    struct index_node *node;
};

struct index_node {
    struct table_key key; /* its parent or NULL, and its predicate's address */
    LIST_HEAD(, leaf) leaves;
    LIST_HEAD(, index_node) children;
    size_t child_count;
    struct predicate *predicate;
    LIST_ENTRY(index_node) sibling;
};

static struct table_key edge(const struct index_node *parent, const struct predicate *predicate)
{
    return (struct table_key){.owner = (void *)parent, .number = (uintptr_t)predicate};
}

static struct index_node *obtain_node(struct index *index, struct index_node *parent,
                                      struct predicate *predicate)
{
    struct index_node *node = table_obtain(&index->nodes, edge(parent, predicate), sizeof *node);
    if (node == NULL || node->predicate != NULL) {
        return node;
    }
    node->predicate = predicate;
    if (parent != NULL) {
        LIST_INSERT_HEAD(&parent->children, node, sibling);
        parent->child_count++;
    } else {
        predicate->node = node;
    }
    return node;
}

static void prune(struct index *index, struct index_node *node)
{
    while (node != NULL && LIST_EMPTY(&node->leaves) && node->child_count == 0) {
        struct index_node *parent = node->key.owner;
        if (parent != NULL) {
            LIST_REMOVE(node, sibling);
            parent->child_count--;
        } else {
            node->predicate->node = NULL;
        }
        table_remove(&index->nodes, node);
        node = parent;
    }
}

/* How many rules name one of its predicates, on average. */
static size_t average_uses(const struct condition *condition)
{
    size_t uses = 0;
    for (size_t i = 0; i < condition->predicate_count; i++) {
        uses += ((const struct predicate *)condition->predicates[i])->uses;
    }
    return condition->predicate_count > 0 ? uses / condition->predicate_count : 0;
}

/* A bit for each condition that goes on the paths, and how many paths that makes. Those that other
 * rules share least are taken first, as they are what tells this rule from them. */
static uint64_t choose_conditions(const struct index_entry *entry, size_t *path_count)
{
    const struct condition *conditions = entry->conditions;
    size_t ranks[MAX_CONDITIONS] = {0};
    size_t most = FEW_PATHS;
    for (size_t i = 0; i < entry->condition_count; i++) {
        ranks[i] = average_uses(&conditions[i]);
        size_t allowed = conditions[i].predicate_count * MAX_FANOUT;
        most = allowed > most ? allowed : most;
    }
    uint64_t chosen = 0;
    *path_count = 1;
    for (size_t left = entry->condition_count;
         left > 0 && __builtin_popcountll(chosen) < MAX_LEVELS; left--) {
        size_t next = 0;
        for (size_t i = 1; i < entry->condition_count; i++) {
            next = ranks[i] < ranks[next] ? i : next;
        }
        ranks[next] = SIZE_MAX;
        if (conditions[next].predicate_count <= most / *path_count) {
            chosen |= UINT64_C(1) << next;
            *path_count *= conditions[next].predicate_count;
        }
    }
    return chosen;
}

static bool add_paths(struct index *index, struct index_entry *entry, struct index_node *at,
                      uint64_t left)
{
    if (left == 0) {
        struct leaf *leaf = &entry->leaves[entry->leaf_count++];
        *leaf = (struct leaf){.owner = entry->owner, .node = at};
        LIST_INSERT_HEAD(&at->leaves, leaf, link);
        return true;
    }
    const struct condition *condition = &entry->conditions[__builtin_ctzll(left)];
    for (size_t i = 0; i < condition->predicate_count; i++) {
        struct index_node *next = obtain_node(index, at, condition->predicates[i]);
        if (next == NULL || !add_paths(index, entry, next, left & (left - 1))) {
            return false;
        }
    }
    return true;
}

bool index_add(struct index *index, struct index_entry *entry, struct arena *arena)
{
    size_t path_count = 0;
    uint64_t chosen = choose_conditions(entry, &path_count);
    entry->is_partial = (size_t)__builtin_popcountll(chosen) < entry->condition_count;
    entry->leaves = arena_array(arena, path_count, sizeof *entry->leaves);
    return entry->leaves != NULL && chosen != 0 && add_paths(index, entry, NULL, chosen);
}

void index_remove(struct index *index, struct index_entry *entry)
{
    for (size_t i = 0; i < entry->leaf_count; i++) {
        LIST_REMOVE(&entry->leaves[i], link);
        prune(index, entry->leaves[i].node);
    }
}

/* Goes through the node's children or through the hits, whichever are fewer. */
static void visit(const struct index *index, const struct index_node *node,
                  const struct pointers *hits, struct pointers *owners)
{
    if (node == NULL) {
        return;
    }
    for (const struct leaf *at = LIST_FIRST(&node->leaves); at; at = LIST_NEXT(at, link)) {
        pointers_add(owners, at->owner);
    }
    if (node->child_count > hits->count) {
        for (size_t i = 0; i < hits->count; i++) {
            visit(index, table_find(&index->nodes, edge(node, hits->items[i])), hits, owners);
        }
        return;
    }
    for (const struct index_node *at = LIST_FIRST(&node->children); at;
         at = LIST_NEXT(at, sibling)) {
        if (pointers_have(hits->items, hits->count, at->predicate)) {
            visit(index, at, hits, owners);
        }
    }
}

void index_search(const struct index *index, const struct pointers *hits, struct pointers *owners)
{
    for (size_t i = 0; i < hits->count; i++) {
        visit(index, ((const struct predicate *)hits->items[i])->node, hits, owners);
    }
}

void index_free(struct index *index)
{
    table_free(&index->nodes);
}
