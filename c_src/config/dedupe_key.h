#pragma once

#include "config/setting.h"

/* Reads `dedupe_key` as a `setting_` reader would, for messages of this normalizer. */
bool dedupe_key_load(const struct loader *loader, const struct entry *entry,
                     const struct normalizer *normalizer, struct dedupe_key *key);
