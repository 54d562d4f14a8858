/* What the fuzzers share. Besides not crashing, each holds its part to some promises. */
#pragma once

#include "base/buf.h"
#include "config/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the run as a crash does. */
#define require(condition) ((condition) ? (void)0 : broken_promise(#condition, __FILE__, __LINE__))
_Noreturn void broken_promise(const char *condition, const char *file, int line);

/* The config with this text. Returns NULL with an error. */
struct config *load_config_text(struct text text, struct error *error);

/* One with the pipeline `p` and its router `r`, which lasts. */
const struct config *shared_config(void);

/* Takes what comes before the next `separator` off `rest`, and that too. */
struct text take_until(struct text *rest, const char *separator);

void require_json(struct text json);

/* UTF-8 with nothing that a terminal would obey. */
void require_harmless(const char *string);

/* Normalizes the message, and writes the result or the dead letter in every form. */
void exercise(const struct normalizer *normalizer, struct text raw);
