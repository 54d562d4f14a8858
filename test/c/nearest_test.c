#include "support.h"

#include "base/bounds.h"
#include "base/nearest.h"

#include <ctype.h>

enum {
    LONGEST = 64
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t distance_by_table(struct text a, struct text b)
{
    size_t cost[LONGEST + 1][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            cost[i][j] = i + j;
            if (i > 0 && j > 0) {
                size_t differs = tolower(a.data[i - 1]) != tolower(b.data[j - 1]);
                cost[i][j] =
                    least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && tolower(a.data[i - 1]) == tolower(b.data[j - 2]) &&
                tolower(a.data[i - 2]) == tolower(b.data[j - 1])) {
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[a.size][b.size];
}

static struct text random_name(char name[LONGEST], size_t size)
{
    for (size_t i = 0; i < size; i++) {
        name[i] = "abAB_"[random_below(5)];
    }
    return (struct text){name, size};
}

static void distances_equal_those_of_the_full_table(void **state)
{
    char given[LONGEST];
    char valid[LONGEST];
    size_t hints = 0;
    random_seed(7);
    for (size_t round = 0; round < 5000; round++) {
        size_t size = 1 + random_below(round % 2 ? LONGEST : 8);
        struct nearest nearest =
            nearest_to(random_name(given, least(size - 1 + random_below(3), LONGEST)));
        struct text candidate = random_name(valid, size);
        size_t distance = distance_by_table(nearest.given, candidate);
        size_t longer = size > nearest.given.size ? size : nearest.given.size;
        nearest_offer(&nearest, candidate);
        assert_int_equal(nearest.best.data != NULL, distance <= longer * 2 / 5);
        assert_int_equal(nearest.distance, nearest.best.data != NULL ? distance : 0);
        hints += nearest.best.data != NULL;
    }
    assert_in_range(hints, 500, 4500);
}

int nearest_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(distances_equal_those_of_the_full_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
