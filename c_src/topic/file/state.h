/* The small files under DATA_DIR/positions/PIPELINE. Each is one disk sector, overwritten in place:
 * that is atomic, takes one sync, and works on a full disk. An empty or missing file holds
 * nothing. */
#pragma once

#include "topic/fields.h"
#include "topic/file/topic_file.h"

enum {
    SECTOR_BYTES = 512
};

/* "run", "replay", "control" or "@GROUP". */
bool state_path_of(char path[PATH_MAX], const struct config *config,
                   const struct position_owner *owner, struct error *error);

/* A file that cannot be understood is `position_lost` for the owner. */
bool state_load(const char *path, const struct position_owner *owner,
                const struct field_slot *slots, size_t count, bool *is_found, struct error *error);

/* Replaces the first sector of an open file. False with errno. */
bool state_overwrite(int fd, const struct field_slot *slots, size_t count);

/* Without `syncs` the write outlives the process, but perhaps not the machine. With no slots it
 * empties the file. */
bool state_store(const char *path, const struct field_slot *slots, size_t count, bool syncs,
                 struct error *error);

/* Keeps every other process from claiming the owner's position, until `*claim` is closed or this
 * one ends. On Kafka, where consumer groups see to that, `*claim` is -1. The error
 * is `refused` when another has it. */
bool state_claim(const struct config *config, const struct position_owner *owner, int *claim,
                 struct error *error);

/* Takes -1 too. */
void state_release(int claim);
