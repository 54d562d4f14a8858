/* The keys of a section: which are there, and what the environment makes of their values. */
#include "base/buf.h"
#include "config/setting.h"

/* Refuses an unreadable line and a repeated key. */
static bool check_entry(const struct loader *loader, const struct section *section,
                        const struct entry *entry)
{
    const char *fault = entry->fault;
    if (fault == NULL &&
        !(text_is_utf8(text_of(entry->key)) && text_is_utf8(text_of(entry->value)))) {
        fault = "not UTF-8 text; save the file as UTF-8";
    }
    if (fault != NULL) {
        error_at(loader->error, loader->config->file, entry->line, "%s", fault);
        return false;
    }
    for (const struct entry *other = section->entries; other != entry; other = other->next) {
        if (strcmp(other->key, entry->key) == 0) {
            error_at(loader->error, loader->config->file, entry->line,
                     "repeated key \"%s\", first set on line %zu",
                     text_show(text_of(entry->key)).string, other->line);
            return false;
        }
    }
    return true;
}

/* `at` is just past a "${". Returns the address after the "}", or NULL. */
static const char *append_variable(const struct loader *loader, const struct entry *entry,
                                   const char *at, struct buf *out)
{
    struct config *config = loader->config;
    size_t size = strspn(at, WORD_CHARACTERS);
    if (size == 0 || at[size] != '}') {
        error_at(loader->error, config->file, entry->line,
                 "expected a variable's name and \"}\" after \"${\"");
        return NULL;
    }
    const char *name = arena_string(&config->arena, (struct text){at, size});
    if (!allocated(name, loader->error)) {
        return NULL;
    }
    const char *value = loader->environment(&config->arena, name);
    if (value == NULL) {
        error_at(loader->error, config->file, entry->line, "the environment variable %s is not set",
                 name);
        return NULL;
    }
    buf_append_string(out, value);
    return at + size + 1;
}

bool setting_expand(const struct loader *loader, struct entry *entry)
{
    struct buf expanded = {0};
    const char *at = entry->value;
    const char *variable = NULL;
    while (at != NULL && (variable = strstr(at, "${")) != NULL) {
        buf_append(&expanded, text_between(at, variable));
        at = append_variable(loader, entry, variable + strlen("${"), &expanded);
    }
    if (at != NULL) {
        buf_append_string(&expanded, at);
        entry->value =
            expanded.failed ? NULL : arena_string(&loader->config->arena, buf_text(&expanded));
    }
    buf_free(&expanded);
    return at != NULL && allocated(entry->value, loader->error);
}

static bool is_plain_key(const char *key)
{
    return key[strspn(key, WORD_CHARACTERS ".-")] == '\0';
}

static bool add_other(const struct loader *loader, const struct entry *entry,
                      struct property ***end)
{
    struct property *property = arena_array(&loader->config->arena, 1, sizeof *property);
    if (!allocated(property, loader->error)) {
        return false;
    }
    *property = (struct property){.key = entry->key, .value = entry->value, .line = entry->line};
    **end = property;
    *end = &property->next;
    return true;
}

bool settings_collect(const struct loader *loader, const struct section *section,
                      const char *const *keys, size_t count, struct entry **found,
                      struct property **others)
{
    for (size_t i = 0; i < count; i++) {
        found[i] = NULL;
    }
    for (struct entry *entry = section->entries; entry != NULL; entry = entry->next) {
        if (!check_entry(loader, section, entry)) {
            return false;
        }
        size_t index = text_index(text_of(entry->key), keys, count);
        struct nearest nearest = nearest_among(text_of(entry->key), keys, count);
        bool taken = false;
        if (index < count) {
            found[index] = entry;
            taken = setting_expand(loader, entry);
        } else if (others != NULL && !nearest_is_slip(&nearest) && is_plain_key(entry->key)) {
            taken = add_other(loader, entry, &others);
        } else {
            /* What follows a space may be a password that has lost its "=". */
            struct text word = {entry->key, strcspn(entry->key, " \t")};
            error_at(loader->error, loader->config->file, entry->line,
                     "unknown key \"%s%s\" in [%s]%s", text_show(word).string,
                     word.size < nearest.given.size ? " ..." : "", section->name,
                     nearest_hint(&nearest).string);
        }
        if (!taken) {
            return false;
        }
    }
    return true;
}
