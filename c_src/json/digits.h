/* Writes numbers as JSON. */
#pragma once

#include "base/buf.h"

/* A finite double, with a fraction or an exponent, so that it reads back as the same float. */
void write_json_float(struct buf *out, double value);

/* An integer from the bytes of its magnitude, lowest first. False, with nothing written, when it is
 * well past the limit on a number. */
bool write_json_big_integer(struct buf *out, bool is_negative, struct text magnitude);
