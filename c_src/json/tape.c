#include "json/tape.h"

#include "base/bounds.h"
#include "base/buf.h"

#include <stdlib.h>

bool tape_load(struct tape *tape, struct text input)
{
    size_t padded = input.size + TAPE_PADDING;
    size_t needed = TAPE_PADDING + 2 * padded;
    if (needed > tape->byte_capacity) {
        char *bytes = array_grow(tape->bytes, &tape->byte_capacity, needed, 1);
        if (bytes == NULL) {
            return false;
        }
        memset(bytes, 0, TAPE_PADDING);
        tape->bytes = bytes;
    }
    tape->source = tape->bytes + TAPE_PADDING;
    memcpy(tape->source, input.data, input.size);
    memset(tape->source + input.size, 0, TAPE_PADDING);
    tape->source_size = input.size;
    tape->unescaped_shift = padded;
    tape->compact = true;
    tape->token_count = 0;
    tape->member_count = 0;
    return true;
}

uint32_t *tape_reserve_members(struct tape *tape, size_t count)
{
    size_t needed = tape->member_count + count;
    if (needed >= tape->member_capacity) {
        uint32_t *members =
            array_grow(tape->members, &tape->member_capacity, needed + 1, sizeof *members);
        if (members == NULL) {
            return NULL;
        }
        tape->members = members;
    }
    return tape->members + tape->member_count;
}

bool tape_add_room(struct tape *tape, size_t tokens, size_t bytes, struct spare_room *room)
{
    *room = (struct spare_room){(uint32_t)tape->token_count, (uint32_t)(2 * tape->unescaped_shift)};
    size_t needed = TAPE_PADDING + room->first_byte + bytes + TAPE_PADDING;
    if (needed > tape->byte_capacity) {
        char *grown = array_grow(tape->bytes, &tape->byte_capacity, needed, 1);
        if (grown == NULL) {
            return false;
        }
        tape->bytes = grown;
        tape->source = grown + TAPE_PADDING;
    }
    if (tape->token_count + tokens > tape->token_capacity) {
        struct token *grown = array_grow(tape->tokens, &tape->token_capacity,
                                         tape->token_count + tokens, sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        tape->tokens = grown;
    }
    tape->token_count += tokens;
    return true;
}

bool tape_is_large(const struct tape *tape)
{
    return tape->byte_capacity + tape->token_capacity * sizeof *tape->tokens > KEPT_BUFFER_BYTES;
}

void tape_trim(struct tape *tape)
{
    if (tape_is_large(tape)) {
        tape_free(tape);
    }
}

void tape_free(struct tape *tape)
{
    free(tape->bytes);
    free(tape->tokens);
    free(tape->members);
    free(tape->slots);
    *tape = (struct tape){0};
}

const struct token *tape_find_key(const struct tape *tape, const struct token *object,
                                  struct text name)
{
    for (size_t i = 0; i < object->size; i++) {
        const struct token *key = tape_member(tape, object, i);
        if (text_equal(token_text(tape, key), name)) {
            return key;
        }
    }
    return NULL;
}

const struct token *tape_find_received(const struct tape *tape, const struct token *object,
                                       struct text name)
{
    if (object == NULL || object->kind != TOKEN_OBJECT) {
        return NULL;
    }
    for (const struct token *key = object + 1; key < object + object->span; key += key_span(key)) {
        if (text_equal(token_text(tape, key), name)) {
            return key + 1;
        }
    }
    return NULL;
}

const char *token_describe(const struct token *token)
{
    static const char *const descriptions[] = {
        [TOKEN_NULL] = "null",
        [TOKEN_FALSE] = "a boolean",
        [TOKEN_TRUE] = "a boolean",
        [TOKEN_INTEGER] = "an integer",
        [TOKEN_BIG_INTEGER] = "an integer",
        [TOKEN_FLOAT] = "a float",
        [TOKEN_STRING] = "a string",
        [TOKEN_ARRAY] = "an array",
        [TOKEN_OBJECT] = "an object",
    };
    return descriptions[token->kind];
}
