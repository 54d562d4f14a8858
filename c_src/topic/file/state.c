#include "topic/file/state.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static const char *const owner_names[] = {[OWNER_RUN] = "run",
                                          [OWNER_REPLAY] = "replay",
                                          [OWNER_GROUP] = "@",
                                          [OWNER_CONTROL] = "control"};

bool state_path_of(char path[PATH_MAX], const struct config *config,
                   const struct position_owner *owner, struct error *error)
{
    return data_path(path, config, error, "positions/%s/%s%s", owner->pipeline,
                     owner_names[owner->kind], owner->kind == OWNER_GROUP ? owner->group : "");
}

bool state_load(const char *path, const struct position_owner *owner,
                const struct field_slot *slots, size_t count, bool *is_found, struct error *error)
{
    struct buf contents = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 ? file_read_at(fd, 0, SECTOR_BYTES, &contents) : errno == ENOENT;
    *is_found = contents.size > 0;
    if (!is_read) {
        error_from_errno(error, "read", path);
    } else if (*is_found && !fields_read(buf_text(&contents), slots, count)) {
        error_position_lost(error, owner, "%s is damaged, or from a later version", path);
        is_read = false;
    }
    if (fd >= 0) {
        (void)close(fd);
    }
    buf_free(&contents);
    return is_read;
}

bool state_overwrite(int fd, const struct field_slot *slots, size_t count)
{
    if (count == 0) {
        return ftruncate(fd, 0) == 0;
    }
    struct buf sector = {0};
    fields_write(&sector, slots, count);
    buf_append_format(&sector, "%*s", SECTOR_BYTES - (int)sector.size, "\n");
    errno = ENOMEM;
    bool is_written = !sector.failed && file_write_at(fd, 0, buf_text(&sector));
    buf_free(&sector);
    return is_written;
}

bool state_store(const char *path, const struct field_slot *slots, size_t count, bool syncs,
                 struct error *error)
{
    int fd = file_open_or_create(path, O_WRONLY);
    bool is_stored = fd >= 0 && state_overwrite(fd, slots, count) && (!syncs || fdatasync(fd) == 0);
    is_stored = (fd < 0 || close(fd) == 0) && is_stored;
    if (!is_stored) {
        error_from_errno(error, "write to", path);
    }
    return is_stored;
}

bool state_claim(const struct config *config, const struct position_owner *owner, int *claim,
                 struct error *error)
{
    char path[PATH_MAX];
    *claim = -1;
    if (config->uses_kafka) {
        return true;
    }
    if (!state_path_of(path, config, owner, error)) {
        return false;
    }
    *claim = file_open_or_create(path, O_WRONLY);
    if (*claim >= 0 && flock(*claim, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (errno == EWOULDBLOCK) {
        error_fail(error, "%s is already running for the %s %s (it has locked %s)",
                   owner->kind == OWNER_REPLAY ? "loadnorm replay" : "loadnorm run",
                   owner->kind == OWNER_CONTROL ? "router" : "pipeline", owner->pipeline, path);
        error->code = ERROR_REFUSED;
    } else {
        error_from_errno(error, *claim >= 0 ? "lock" : "create or open", path);
    }
    return false;
}

void state_release(int claim)
{
    if (claim >= 0) {
        (void)close(claim); /* nothing was written through it */
    }
}
