#include "os/worker_pool.h"

#include "base/bounds.h"
#include "os/thread.h"

#include <malloc.h>
#include <stdlib.h>

/* More input than this is under way only as a single chunk. */
#define MAX_BYTES_UNDER_WAY (8 * MIB)
#define KEPT_BYTES (4 * MIB)

enum {
    /* One thread reads for all, and could not keep more busy. */
    MAX_WORKERS = 16,
    SLOTS_PER_WORKER = 4,
};

struct slot {
    struct chunk chunk;
    bool is_done;
};

/* The slots are a ring, which the three counts go round one behind the other. */
struct crew {
    struct decoder model;
    chunk_deliverer *deliver;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t has_room;
    uint64_t submitted;
    uint64_t taken;
    uint64_t delivered;
    size_t bytes_under_way;
    bool is_delivering;
    bool is_stopping;
    size_t size;
    size_t slot_count;
    pthread_t threads[MAX_WORKERS];
    struct slot slots[MAX_WORKERS * SLOTS_PER_WORKER];
};

static struct slot *slot_at(struct crew *crew, uint64_t count)
{
    return &crew->slots[count % crew->slot_count];
}

/* Whoever finds the next chunk done delivers it, so no thread waits for its turn. */
static void deliver_what_is_due(struct crew *crew)
{
    for (struct slot *slot = NULL;
         !crew->is_delivering && (slot = slot_at(crew, crew->delivered))->is_done;) {
        size_t bytes = slot->chunk.bytes.size;
        crew->is_delivering = true;
        mutex_unlock(&crew->lock);
        crew->deliver(crew->context, &slot->chunk);
        chunk_clear(&slot->chunk, KEPT_BYTES);
        mutex_lock(&crew->lock);
        crew->is_delivering = slot->is_done = false;
        crew->bytes_under_way -= bytes;
        crew->delivered++;
        /* The reader is woken to fill several slots at once. */
        if (2 * (crew->submitted - crew->delivered) <= crew->slot_count) {
            condition_wake_all(&crew->has_room);
        }
    }
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    struct decoder decoder = crew->model;
    mutex_lock(&crew->lock);
    while (!crew->is_stopping) {
        if (crew->taken == crew->submitted) {
            condition_wait(&crew->has_work, &crew->lock);
            continue;
        }
        struct slot *slot = slot_at(crew, crew->taken++);
        mutex_unlock(&crew->lock);
        chunk_work(&slot->chunk, &decoder);
        if (decoder.tape.token_capacity * sizeof(struct token) > 2 * KEPT_BYTES) {
            tape_free(&decoder.tape);
        }
        mutex_lock(&crew->lock);
        slot->is_done = true;
        deliver_what_is_due(crew);
    }
    mutex_unlock(&crew->lock);
    decoder_free(&decoder);
    return NULL;
}

struct crew *crew_start(size_t size, const struct decoder *model, chunk_deliverer *deliver,
                        void *context)
{
    struct crew *crew = malloc(sizeof *crew);
    if (crew == NULL) {
        return NULL;
    }
#ifdef M_ARENA_MAX
    /* glibc would reserve 64 MB of address space for each thread, and these hardly allocate. */
    (void)mallopt(M_ARENA_MAX, 1);
#endif
    size = size < MAX_WORKERS ? size : MAX_WORKERS;
    *crew = (struct crew){
        .model = {.normalizer = model->normalizer, .reads_envelopes = model->reads_envelopes},
        .deliver = deliver,
        .context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .slot_count = size * SLOTS_PER_WORKER};
    while (crew->size < size && thread_start(&crew->threads[crew->size], work, crew)) {
        crew->size++;
    }
    if (crew->size == 0) {
        free(crew);
        return NULL;
    }
    return crew;
}

static bool has_room(const struct crew *crew, size_t bytes)
{
    uint64_t under_way = crew->submitted - crew->delivered;
    return under_way == 0 ||
           (under_way < crew->slot_count && crew->bytes_under_way + bytes <= MAX_BYTES_UNDER_WAY);
}

void crew_submit(struct crew *crew, struct chunk *chunk)
{
    mutex_lock(&crew->lock);
    while (!has_room(crew, chunk->bytes.size)) {
        condition_wait(&crew->has_room, &crew->lock);
    }
    struct slot *slot = slot_at(crew, crew->submitted++);
    struct chunk clear = slot->chunk;
    crew->bytes_under_way += chunk->bytes.size;
    slot->chunk = *chunk;
    *chunk = clear;
    mutex_unlock(&crew->lock);
    condition_wake_one(&crew->has_work);
}

void crew_drain(struct crew *crew)
{
    if (crew == NULL) {
        return;
    }
    mutex_lock(&crew->lock);
    while (crew->delivered < crew->submitted) {
        condition_wait(&crew->has_room, &crew->lock);
    }
    mutex_unlock(&crew->lock);
}

void crew_stop(struct crew *crew)
{
    if (crew == NULL) {
        return;
    }
    crew_drain(crew);
    mutex_lock(&crew->lock);
    crew->is_stopping = true;
    mutex_unlock(&crew->lock);
    condition_wake_all(&crew->has_work);
    for (size_t i = 0; i < crew->size; i++) {
        thread_join(crew->threads[i]);
    }
    for (size_t i = 0; i < crew->slot_count; i++) {
        chunk_clear(&crew->slots[i].chunk, 0);
    }
    free(crew);
}
