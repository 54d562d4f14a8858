#include "config/setting.h"

#include "base/bounds.h"
#include "base/buf.h"

#define HOST_CHARACTERS WORD_CHARACTERS ".-"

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
        loader_fail(loader, entry->line, "%s", fault);
        return false;
    }
    for (const struct entry *other = section->entries; other != entry; other = other->next) {
        if (strcmp(other->key, entry->key) == 0) {
            loader_fail(loader, entry->line, "repeated key \"%s\", first set on line %zu",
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
        loader_fail(loader, entry->line, "expected a variable's name and \"}\" after \"${\"");
        return NULL;
    }
    const char *name = arena_string(&config->arena, (struct text){at, size});
    if (!allocated(name, loader->error)) {
        return NULL;
    }
    const char *value = loader->environment(&config->arena, name);
    if (value == NULL) {
        loader_fail(loader, entry->line, "the environment variable %s is not set", name);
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
        } else if (others != NULL && !nearest_is_typo(&nearest) && is_plain_key(entry->key)) {
            taken = add_other(loader, entry, &others);
        } else {
            /* What follows a space may be a password that has lost its "=". */
            struct text word = {entry->key, strcspn(entry->key, " \t")};
            loader_fail(loader, entry->line, "unknown key \"%s%s\" in [%s]%s",
                        text_show(word).string, word.size < nearest.given.size ? " ..." : "",
                        section->name, nearest_hint(&nearest).string);
        }
        if (!taken) {
            return false;
        }
    }
    return true;
}

bool setting_refuse(const struct loader *loader, const struct entry *entry, const char *expected,
                    const struct nearest *nearest)
{
    loader_fail(loader, entry->line, "expected \"%s\" to be %s, found \"%s\"%s", entry->key,
                expected, text_show(text_of(entry->value)).string,
                nearest_hint(nearest != NULL ? nearest : &(struct nearest){0}).string);
    return false;
}

bool setting_choice(const struct loader *loader, const struct entry *entry,
                    const char *const *words, size_t count, size_t *index)
{
    if (entry == NULL) {
        return true;
    }
    *index = text_index(text_of(entry->value), words, count);
    if (*index < count) {
        return true;
    }
    const char *expected = words[0];
    for (size_t i = 1; i < count && expected != NULL; i++) {
        expected = arena_format(&loader->config->arena, "%s%s%s", expected,
                                list_separator(i, count, " or "), words[i]);
    }
    struct nearest nearest = nearest_among(text_of(entry->value), words, count);
    return allocated(expected, loader->error) && setting_refuse(loader, entry, expected, &nearest);
}

static bool take_if(const struct loader *loader, const struct entry *entry,
                    bool (*is_valid)(const char *), const char *expected, const char **value)
{
    if (entry == NULL) {
        return true;
    }
    *value = entry->value;
    return is_valid(entry->value) || setting_refuse(loader, entry, expected, NULL);
}

static bool is_made_of(const char *string, const char *characters)
{
    return string[0] != '\0' && string[strspn(string, characters)] == '\0';
}

static bool is_text(const char *string)
{
    return string[0] != '\0' && text_is_utf8(text_of(string));
}

bool setting_text(const struct loader *loader, const struct entry *entry, const char **text)
{
    return take_if(loader, entry, is_text, "some text", text);
}

bool is_topic_name(const char *name)
{
    return is_made_of(name, WORD_CHARACTERS ".-") && strlen(name) < TOPIC_NAME_SIZE &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

bool topic_name_copy(char name[TOPIC_NAME_SIZE], struct text text)
{
    size_t size = text.size < TOPIC_NAME_SIZE ? text.size : 0;
    *(char *)mempcpy(name, text.data, size) = '\0';
    return strlen(name) == text.size && is_topic_name(name);
}

bool setting_topic(const struct loader *loader, const struct entry *entry, const char **topic)
{
    return take_if(loader, entry, is_topic_name, "a name of " TOPIC_RULE, topic);
}

static bool is_path(const char *string)
{
    return is_text(string) && string[0] != '~';
}

bool setting_path(const struct loader *loader, const struct entry *entry, const char **path)
{
    if (!take_if(loader, entry, is_path, "a path, with ${HOME} for ~", path)) {
        return false;
    }
    struct config *config = loader->config;
    const char *slash = config->file != NULL ? strrchr(config->file, '/') : NULL;
    if (*path == NULL || **path == '/' || slash == NULL) {
        return true;
    }
    *path =
        arena_format(&config->arena, "%.*s/%s", (int)(slash - config->file), config->file, *path);
    return allocated(*path, loader->error);
}

struct unit {
    const char *suffix;
    uint64_t factor;
};

/* A whole number and one of `units`, which ends in a NULL suffix. */
static bool read_quantity(const char *string, const struct unit *units, uint64_t most,
                          uint64_t *quantity)
{
    uint64_t number = 0;
    const char *at = string;
    for (; is_digit(*at) && number <= most; at++) {
        number = number * 10 + (uint64_t)(*at - '0');
    }
    for (; at > string && units->suffix != NULL; units++) {
        if (text_is(text_trim(text_of(at)), units->suffix) && number <= most / units->factor) {
            *quantity = number * units->factor;
            return true;
        }
    }
    return false;
}

bool setting_duration(const struct loader *loader, const struct entry *entry, int64_t *ms)
{
    static const struct unit units[] = {{"ms", 1},      {"s", 1000},     {"m", 60000},
                                        {"h", 3600000}, {"d", 86400000}, {0}};
    /* Far beyond any use, and small enough that adding it to a real time cannot overflow. */
    const uint64_t most = INT64_MAX / 1000;
    uint64_t quantity = (uint64_t)*ms;
    if (entry != NULL && !read_quantity(entry->value, units, most, &quantity)) {
        return setting_refuse(loader, entry, "a duration such as 500ms, 30s, 5m or 2h", NULL);
    }
    *ms = (int64_t)quantity;
    return true;
}

bool setting_bytes(const struct loader *loader, const struct entry *entry, size_t *bytes)
{
    static const struct unit units[] = {{"", 1}, {"KiB", KIB}, {"MiB", MIB}, {0}};
    uint64_t quantity = *bytes;
    if (entry != NULL &&
        (!read_quantity(entry->value, units, MAX_REQUEST_BYTES, &quantity) || quantity == 0)) {
        return setting_refuse(loader, entry, "a size from 1 to 256MiB, such as 65536 or 64KiB",
                              NULL);
    }
    *bytes = (size_t)quantity;
    return true;
}

static bool read_port(const char *string, uint64_t *port)
{
    static const struct unit units[] = {{"", 1}, {0}};
    return read_quantity(string, units, UINT16_MAX, port);
}

bool setting_port(const struct loader *loader, const struct entry *entry, uint16_t *port)
{
    uint64_t number = *port;
    if (entry != NULL && !read_port(entry->value, &number)) {
        return setting_refuse(loader, entry, "a port number from 0 to 65535", NULL);
    }
    *port = (uint16_t)number;
    return true;
}

static bool is_host(const char *string)
{
    return is_made_of(string, HOST_CHARACTERS);
}

bool setting_host(const struct loader *loader, const struct entry *entry, const char **host)
{
    return take_if(loader, entry, is_host, "a host name or an IPv4 address", host);
}

bool config_is_address(const char *string)
{
    size_t host_size = strspn(string, HOST_CHARACTERS);
    uint64_t port = 0;
    return host_size > 0 && string[host_size] == ':' && read_port(string + host_size + 1, &port);
}

bool setting_address(const struct loader *loader, const struct entry *entry, const char **address)
{
    return take_if(loader, entry, config_is_address, "HOST:PORT, such as 127.0.0.1:9568", address);
}

bool config_is_node_name(const char *name)
{
    size_t size = strspn(name, WORD_CHARACTERS "-");
    return size > 0 && name[size] == '@' && is_host(name + size + 1) &&
           strlen(name) <= MAX_ATOM_BYTES;
}
