/* Base64 with the standard alphabet and padding (RFC 4648). Both functions append. */
#pragma once

#include "base/buf.h"

void base64_encode(struct buf *out, struct text bytes);

/* False when `encoded` is not base64. */
bool base64_decode(struct buf *out, struct text encoded);
