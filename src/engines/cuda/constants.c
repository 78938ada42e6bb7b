#include "engines/cuda/constants.h"

#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"
#include "engines/cuda/gpu.h"

enum { BUCKETS = 256 };

typedef struct Resident {
    const void *data;
    int64_t bytes;
    uint64_t weights_serial;
    int device, holders;
    char *copy;
    struct Resident *next;
} Resident;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Resident *buckets[BUCKETS];

/* The link that leads to it, or that ends its bucket. */
static Resident **link_to(const Resident *wanted) {
    Resident **link = &buckets[hash_word(0, (uintptr_t)wanted->data) % BUCKETS];
    while (*link && ((*link)->data != wanted->data || (*link)->bytes != wanted->bytes ||
                     (*link)->weights_serial != wanted->weights_serial || (*link)->device != wanted->device))
        link = &(*link)->next;
    return link;
}

static void let_go(void *held) {
    Resident *resident = held;
    pthread_mutex_lock(&lock);
    bool unused = --resident->holders == 0;
    if (unused) *link_to(resident) = resident->next;
    pthread_mutex_unlock(&lock);
    if (!unused) return;
    gpu_free(resident->device, resident->copy);
    memory_free(resident);
}

static Resident *upload(Resident wanted, Error *error) {
    wanted.copy = gpu_allocate(wanted.device, wanted.bytes, error);
    if (wanted.copy && gpu_upload(wanted.device, wanted.copy, wanted.data, wanted.bytes, error)) {
        Resident *resident = memory_allocate(sizeof *resident);
        if (resident) *resident = wanted;
        if (resident) return resident;
        error_set(error, FUSEL_NO_MEMORY, "out of memory for the table of constants");
    }
    gpu_free(wanted.device, wanted.copy);
    return NULL;
}

char *constant_on_device(Context *cx, const Buffer *buffer, uint64_t weights_serial, int device) {
    Resident wanted = {buffer->data, buffer_size(buffer), weights_serial, .device = device};
    pthread_mutex_lock(&lock);
    Resident **link = link_to(&wanted);
    if (!*link) *link = upload(wanted, cx->error);
    Resident *resident = *link;
    if (resident) resident->holders++;
    pthread_mutex_unlock(&lock);
    return resident && context_defer(cx, let_go, resident) ? resident->copy : NULL;
}
