#include "base/nearest.h"

#include <stdint.h>
#include <stdio.h>

/* Longer names get no hint, which bounds the work that one message can cause. */
enum {
    LONGEST_COMPARED = 64
};

static bool same_letter(char a, char b)
{
    int lower = a | 0x20;
    return a == b || (lower >= 'a' && lower <= 'z' && lower == (b | 0x20));
}

static unsigned smaller(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

/* Counts insertions, deletions, replacements and swaps of neighbours. Letter case is free. */
static size_t edit_distance(struct text a, struct text b)
{
    uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= b.size; j++) {
        cost[0][j] = (uint8_t)j;
    }
    for (size_t i = 1; i <= a.size; i++) {
        cost[i][0] = (uint8_t)i;
        for (size_t j = 1; j <= b.size; j++) {
            unsigned best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]));
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1])) {
                best = smaller(best, cost[i - 2][j - 2] + 1U);
            }
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.size][b.size];
}

void nearest_offer(struct nearest *nearest, struct text candidate)
{
    struct text given = nearest->given;
    size_t longer = given.size > candidate.size ? given.size : candidate.size;
    size_t shorter = given.size + candidate.size - longer;
    size_t allowed = longer * 2 / 5;
    if (longer > LONGEST_COMPARED || longer - shorter > allowed) {
        return;
    }
    size_t distance = edit_distance(given, candidate);
    if (distance <= allowed && (nearest->best.data == NULL || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

struct nearest nearest_among(struct text given, const char *const *candidates, size_t count)
{
    struct nearest nearest = {.given = given};
    for (size_t i = 0; i < count; i++) {
        nearest_offer(&nearest, text_of(candidates[i]));
    }
    return nearest;
}

bool nearest_is_slip(const struct nearest *nearest)
{
    /* Two edits turn one short word into another, such as "filter" into "jitter". */
    return nearest->best.data != NULL && nearest->distance <= (nearest->best.size < 8 ? 1U : 2U);
}

struct hint nearest_hint(const struct nearest *nearest)
{
    struct hint hint = {""};
    if (nearest->best.data != NULL) {
        (void)snprintf(hint.string, sizeof hint.string, " (nearest: \"%s\")",
                       text_show(nearest->best).string);
    }
    return hint;
}
