/* Strings with escapes, which the scanner decodes as it checks them. */
#pragma once

#include "base/error.h"
#include "json/tape.h"

/* Decodes the string that starts at `token->start` and sets the token's size and flags. Returns
 * the address of the closing quote, or NULL. */
const char *escape_decode_string(const struct tape *tape, struct token *token, struct error *error);
