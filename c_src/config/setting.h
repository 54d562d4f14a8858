/* Reads the keys of one section of ours, and their values by type.
 *
 * Each `setting_` reader takes an entry that may be NULL, for a key that is absent, and then
 * leaves the default in place. On a bad value it returns false with the error set. */
#pragma once

#include "config/config.h"
#include "config/sections.h"

struct loader {
    struct config *config;
    environment_fn *environment;
    struct error *error;
};

/* Takes a line of the config and a format, and sets the error. */
#define loader_fail(loader, ...) error_at((loader)->error, (loader)->config->file, __VA_ARGS__)

/* Sets `found[i]` to the entry for `keys[i]`, with the environment expanded in its value, or to
 * NULL. Any other key is refused, unless `others` is given and the key is no typo of one of
 * `keys`: then it is listed there. */
bool settings_collect(const struct loader *loader, const struct section *section,
                      const char *const *keys, size_t count, struct entry **found,
                      struct property **others);

/* Replaces each ${NAME} in the value. */
bool setting_expand(const struct loader *loader, struct entry *entry);

/* Says that the value is not `expected`, and returns false. `nearest` may be NULL. */
bool setting_refuse(const struct loader *loader, const struct entry *entry, const char *expected,
                    const struct nearest *nearest);

bool setting_choice(const struct loader *loader, const struct entry *entry,
                    const char *const *words, size_t count, size_t *index);
bool setting_text(const struct loader *loader, const struct entry *entry, const char **text);
bool setting_topic(const struct loader *loader, const struct entry *entry, const char **topic);
bool setting_path(const struct loader *loader, const struct entry *entry, const char **path);
bool setting_duration(const struct loader *loader, const struct entry *entry, int64_t *ms);
bool setting_bytes(const struct loader *loader, const struct entry *entry, size_t *bytes);
bool setting_port(const struct loader *loader, const struct entry *entry, uint16_t *port);
bool setting_host(const struct loader *loader, const struct entry *entry, const char **host);
bool setting_address(const struct loader *loader, const struct entry *entry, const char **address);

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD_CHARACTERS LOWER_CASE UPPER_CASE "0123456789_"
