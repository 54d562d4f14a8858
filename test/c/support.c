#include "support.h"

#include "base/bounds.h"
#include "base/file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both are multiples of every page size. */
#define GUARD_SIZE (64 * KIB)
#define GUARDED_SIZE MIB

static char *guarded_area(void)
{
    static char *area = NULL;
    if (area == NULL) {
        char *pages = mmap(NULL, GUARDED_SIZE + 2 * GUARD_SIZE, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(pages != MAP_FAILED);
        area = pages + GUARD_SIZE;
        assert_int_equal(mprotect(area, GUARDED_SIZE, PROT_READ | PROT_WRITE), 0);
    }
    return area;
}

static struct text guarded_copy(struct text bytes, size_t offset)
{
    assert_true(bytes.size <= GUARDED_SIZE);
    return (struct text){memmove(guarded_area() + offset, bytes.data, bytes.size), bytes.size};
}

struct text against_guard_page(struct text bytes)
{
    return guarded_copy(bytes, GUARDED_SIZE - bytes.size);
}

struct text after_guard_page(struct text bytes)
{
    return guarded_copy(bytes, 0);
}

static uint64_t random_state;

void random_seed(uint64_t seed)
{
    random_state = seed;
}

/* The high halves of two steps of a linear congruential generator. */
uint64_t random_bits(void)
{
    uint64_t bits = 0;
    for (int half = 0; half < 2; half++) {
        random_state = random_state * UINT64_C(6364136223846793005) + 1;
        bits = bits << 32 | random_state >> 32;
    }
    return bits;
}

size_t random_below(size_t bound)
{
    return (size_t)(random_bits() % bound);
}

const char *formatted(const char *format, ...)
{
    static char results[8][4096];
    static size_t count;
    char *result = results[count++ % COUNT_OF(results)];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(result, sizeof results[0], format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, sizeof results[0] - 1);
    return result;
}

void append_times(struct buf *buf, const char *string, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buf_append_string(buf, string);
    }
    assert_false(buf->failed);
}

void assert_text(struct text actual, const char *expected)
{
    if (!text_is(actual, expected)) {
        fail_msg("expected <%s>, got <%.*s>", expected, (int)actual.size, actual.data);
    }
}

void assert_contains(const char *actual, const char *part)
{
    if (strstr(actual, part) == NULL) {
        fail_msg("expected <%s> in <%s>", part, actual);
    }
}

static const char *environment(struct arena *arena, const char *name)
{
    return strcmp(name, "SITE") == 0 ? "brno" : NULL;
}

struct config *config_of(struct text contents, struct error *error)
{
    char path[] = "/tmp/loadnorm-config-XXXXXX";
    int fd = mkstemp(path);
    assert_true(fd >= 0 && file_write_all(fd, contents) && close(fd) == 0);
    struct config *config = config_load(path, environment, error);
    assert_int_equal(unlink(path), 0);
    return config;
}
