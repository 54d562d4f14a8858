#include "base/nearest.h"

#include <stdint.h>
#include <stdio.h>

/* Longer names get no hint. It is the bits of a word. */
enum {
    LONGEST_COMPARED = 64
};

static unsigned char without_case(char c)
{
    return (unsigned char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. Letter case is free.
 *
 * A producer with one mistake makes it in every message, so this is Hyyrö's bit-parallel method:
 * a column of the usual table is two words, with a bit for each cell that is one more (`rises`) or
 * one less (`falls`) than the cell above. `a` is not empty. */
static size_t edit_distance(struct text a, struct text b)
{
    uint64_t places[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < a.size; i++) {
        places[without_case(a.data[i])] |= UINT64_C(1) << i;
    }
    uint64_t rises = UINT64_MAX;
    uint64_t falls = 0;
    uint64_t as_diagonal = 0;
    uint64_t previous = 0;
    size_t distance = a.size;
    for (size_t j = 0; j < b.size; j++) {
        uint64_t equal = places[without_case(b.data[j])];
        uint64_t swaps = (~as_diagonal & equal) << 1 & previous;
        as_diagonal = (((equal & rises) + rises) ^ rises) | equal | falls | swaps;
        uint64_t gains = falls | ~(as_diagonal | rises);
        uint64_t losses = as_diagonal & rises;
        distance += (gains >> (a.size - 1) & 1) - (losses >> (a.size - 1) & 1);
        gains = gains << 1 | 1;
        rises = losses << 1 | ~(as_diagonal | gains);
        falls = gains & as_diagonal;
        previous = equal;
    }
    return distance;
}

void nearest_offer(struct nearest *nearest, struct text candidate)
{
    struct text given = nearest->given;
    size_t longer = given.size > candidate.size ? given.size : candidate.size;
    size_t shorter = given.size + candidate.size - longer;
    size_t allowed = longer * 2 / 5;
    if (shorter == 0 || longer > LONGEST_COMPARED || longer - shorter > allowed) {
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
    struct nearest nearest = nearest_to(given);
    for (size_t i = 0; i < count; i++) {
        nearest_offer(&nearest, text_of(candidates[i]));
    }
    return nearest;
}

bool nearest_is_typo(const struct nearest *nearest)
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
