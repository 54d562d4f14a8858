#include "beam/node/identity.h"

#include "base/file.h"
#include "os/listen.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define COOKIE_VARIABLE "LOADNORM_COOKIE"

static bool set_cookie(struct identity *identity, struct text cookie, const char *source,
                       struct error *error)
{
    if (cookie.size == 0 || cookie.size > MAX_ATOM_BYTES ||
        memchr(cookie.data, '\n', cookie.size)) {
        error_fail(error, "expected a cookie of 1 to %d bytes on one line in %s", MAX_ATOM_BYTES,
                   source);
        return false;
    }
    memcpy(identity->cookie, cookie.data, cookie.size);
    return true;
}

static bool read_cookie_file(struct identity *identity, const char *path, struct error *error)
{
    struct buf contents = {0};
    bool read = file_read_settings(path, &contents, error) &&
                set_cookie(identity, text_trim(buf_text(&contents)), path, error);
    buf_free(&contents);
    return read;
}

/* The places where the VM looks, in its order. */
static bool find_user_cookie(char path[PATH_MAX])
{
    static const struct {
        const char *variable;
        const char *folder;
    } places[] = {{"HOME", ""}, {"XDG_CONFIG_HOME", "/erlang"}, {"HOME", "/.config/erlang"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *base = getenv(places[i].variable);
        if (base != NULL &&
            snprintf(path, PATH_MAX, "%s%s/.erlang.cookie", base, places[i].folder) < PATH_MAX &&
            access(path, F_OK) == 0) {
            return true;
        }
    }
    return false;
}

static bool resolve_cookie(struct identity *identity, const char *cookie_file, struct error *error)
{
    const char *variable = getenv(COOKIE_VARIABLE);
    if (variable != NULL) {
        bool set = set_cookie(identity, text_of(variable), COOKIE_VARIABLE, error);
        (void)unsetenv(COOKIE_VARIABLE); /* fails only for a malformed name */
        return set;
    }
    char path[PATH_MAX];
    if (cookie_file == NULL && !find_user_cookie(path)) {
        error_fail(error, "the node has no cookie: set " COOKIE_VARIABLE
                          ", set cookie_file in [loadnorm.node], or create ~/.erlang.cookie");
        return false;
    }
    return read_cookie_file(identity, cookie_file != NULL ? cookie_file : path, error);
}

bool identity_resolve(struct identity *identity, const char *name,
                      const struct node_settings *settings, struct error *error)
{
    if (!config_is_node_name(name)) {
        error_fail(error, "expected the node's name to be NAME@HOST, found \"%s\"",
                   text_show(text_of(name)).string);
        return false;
    }
    size_t alive_size = strcspn(name, "@");
    *identity = (struct identity){.name = name, .host = name + alive_size + 1};
    memcpy(identity->alive, name, alive_size);
    if (getentropy(&identity->creation, sizeof identity->creation) != 0) {
        error_from_errno(error, "get", "random bytes");
        return false;
    }
    return resolve_cookie(identity, settings->cookie_file, error) &&
           host_resolve(settings->listen != NULL ? settings->listen : identity->host,
                        &identity->address, error);
}
