#include "base/base64.h"

static const char alphabet[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buf *out, struct text bytes)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = bytes.size - at < 3 ? bytes.size - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++) {
            group |= (uint32_t)(unsigned char)bytes.data[at + i] << (16 - 8 * i);
        }
        char digits[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= count; i++) {
            digits[i] = alphabet[(group >> (18 - 6 * i)) & 63];
        }
        buf_append(out, (struct text){digits, sizeof digits});
    }
}

bool base64_decode(struct buf *out, struct text encoded)
{
    if (encoded.size % 4 != 0) {
        return false;
    }
    encoded.size -= (size_t)text_ends_with(encoded, "=") + text_ends_with(encoded, "==");
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < encoded.size; i++) {
        const char *digit = memchr(alphabet, encoded.data[i], sizeof alphabet);
        if (digit == NULL) {
            return false;
        }
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buf_append_byte(out, (char)(bits >> bit_count));
        }
    }
    return true;
}
