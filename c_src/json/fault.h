/* The scanner's errors. Each function returns NULL, which is how a scanning step fails. */
#pragma once

#include "base/error.h"
#include "json/tape.h"

/* The grammar wants `expected` at `at`, and something else is there. */
const char *fault_syntax(const struct tape *tape, const char *at, const char *expected,
                         struct error *error) __attribute__((cold));

/* `found` is well delimited but cannot be decoded. */
const char *fault_content(const struct tape *tape, struct text found, const char *expected,
                          struct error *error) __attribute__((cold));

/* The byte at `offset` of the input is not UTF-8. */
void fault_encoding(struct text input, size_t offset, struct error *error) __attribute__((cold));
