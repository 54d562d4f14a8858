#include "engine/fingerprint.h"

#include "base/hash.h"
#include "json/number.h"

#include <errno.h>
#include <pthread.h>
#include <sys/random.h>

static uint64_t seeds[4];
static int seeding_errno;

static void draw_seeds(void)
{
    seeding_errno = getentropy(seeds, sizeof seeds) == 0 ? 0 : errno;
}

bool fingerprint_prepare(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int failure = pthread_once(&once, draw_seeds);
    errno = failure != 0 ? failure : seeding_errno;
    if (errno != 0) {
        error_from_errno(error, "get", "random bytes");
        return false;
    }
    return true;
}

static inline struct fingerprint add_words(struct fingerprint sum, uint64_t first, uint64_t second)
{
    return (struct fingerprint){
        {hash_mix(sum.words[0] ^ first ^ seeds[0], sum.words[1] ^ second ^ seeds[1]),
         hash_mix(sum.words[1] ^ first ^ seeds[2], sum.words[0] ^ second ^ seeds[3])}};
}

/* The text is on a tape, so the words that it ends in may be read whole. */
static inline struct fingerprint add_text(struct fingerprint sum, uint64_t kind, struct text text)
{
    const size_t word = sizeof(uint64_t);
    sum.words[0] += (text.size << 8 | kind) * (seeds[2] | 1);
    for (; text.size > 2 * word; text = text_after(text, 2 * word)) {
        sum = add_words(sum, load_word(text.data), load_word(text.data + word));
    }
    struct text second = {text.data + word, text.size > word ? text.size - word : 0};
    return add_words(sum, key_prefix(text), key_prefix(second));
}

static struct fingerprint add_value(struct fingerprint sum, const struct tape *tape,
                                    const struct token *value);

/* Members are summed, since their order means nothing. */
static struct fingerprint add_object(struct fingerprint sum, const struct tape *tape,
                                     const struct token *object)
{
    uint64_t words[2] = {0};
    for (size_t i = 0; i < object->size; i++) {
        const struct token *key = tape_member(tape, object, i);
        struct fingerprint member = add_value(
            add_text((struct fingerprint){0}, TOKEN_OBJECT, token_text(tape, key)), tape, key + 1);
        words[0] += member.words[0];
        words[1] += member.words[1];
    }
    return add_words(add_words(sum, TOKEN_OBJECT, object->size), words[0], words[1]);
}

static struct fingerprint add_array(struct fingerprint sum, const struct tape *tape,
                                    const struct token *array)
{
    const struct token *element = array + 1;
    sum = add_words(sum, TOKEN_ARRAY, array->size);
    for (size_t i = 0; i < array->size; i++, element += token_span(element)) {
        sum = add_value(sum, tape, element);
    }
    return sum;
}

/* The scanner's limit on depth bounds the recursion. */
static struct fingerprint add_value(struct fingerprint sum, const struct tape *tape,
                                    const struct token *value)
{
    uint64_t bits = 0;
    switch (value->kind) {
    case TOKEN_OBJECT:
        return add_object(sum, tape, value);
    case TOKEN_ARRAY:
        return add_array(sum, tape, value);
    case TOKEN_STRING:
        return add_text(sum, value->kind, token_text(tape, value));
    case TOKEN_BIG_INTEGER:
        return add_text(sum, value->kind, token_source(tape, value));
    case TOKEN_INTEGER:
        return add_words(sum, value->kind, (uint64_t)value->integer);
    case TOKEN_FLOAT:
        memcpy(&bits, &(double){number_float(tape, value)}, sizeof bits);
        return add_words(sum, value->kind, bits);
    default:
        return add_words(sum, value->kind, 0);
    }
}

static const struct token *find_value(const struct tape *tape, const struct token *value,
                                      const struct key_path *path)
{
    for (size_t i = 0; i < path->count; i++) {
        const struct token *key =
            value->kind == TOKEN_OBJECT ? tape_find_key(tape, value, path->fields[i]) : NULL;
        if (key == NULL) {
            return NULL;
        }
        value = key + 1;
    }
    return value->kind != TOKEN_NULL ? value : NULL;
}

/* A name has zeros after it. */
static struct fingerprint add_type(const struct name *type)
{
    struct fingerprint sum = {0};
    for (size_t at = 0; at < type->text.size; at += sizeof(uint64_t)) {
        sum = add_words(sum, load_word(type->text.data + at), type->text.size);
    }
    return sum;
}

bool fingerprint_of(const struct dedupe_key *key, const struct tape *tape,
                    const struct message *message, struct fingerprint *fingerprint)
{
    struct fingerprint sum = add_type(message->type);
    if (key->has_timestamp && message->has_timestamp) {
        sum = add_words(sum, TOKEN_INTEGER, (uint64_t)message->timestamp);
    }
    for (size_t i = 0; i < key->path_count; i++) {
        const struct token *value = find_value(tape, message->body, &key->paths[i]);
        if (value == NULL) {
            return false;
        }
        sum = add_value(sum, tape, value);
    }
    *fingerprint = sum;
    return true;
}
