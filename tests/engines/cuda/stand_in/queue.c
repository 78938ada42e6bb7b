/* Streams, and the capture of their work. */
#include <pthread.h>
#include <string.h>

#include "parts.h"

typedef struct Work {
    void (*run)(const void *arguments);
    size_t bytes;
    struct Work *next;
    max_align_t arguments[];
} Work;

typedef struct Queue {
    Work *first, *last;
} Queue;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Queue queued, recorded;

void lock(void) {
    pthread_mutex_lock(&mutex);
}

void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

void queue_work(void *stream, void (*run)(const void *), const void *arguments, size_t bytes) {
    Work *work = malloc(sizeof *work + bytes);
    REQUIRE(work, "out of memory");
    REQUIRE(stream || !stand_in.capturing, "the default stream was used during a capture");
    *work = (Work){run, bytes, NULL};
    memcpy(work->arguments, arguments, bytes);
    lock();
    Queue *queue = stand_in.capturing ? &recorded : &queued;
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
    stand_in.last_stream = stream;
    unlock();
}

void wait_for_work(void) {
    REQUIRE(!stand_in.capturing, "the host waited during a capture");
    lock();
    stand_in.waits++;
    for (Work *work; (work = queued.first); free(work)) {
        work->run(work->arguments);
        queued.first = work->next;
    }
    unlock();
}

static void replay(void) {
    for (const Work *work = recorded.first; work; work = work->next)
        queue_work(stand_in.last_stream, work->run, work->arguments, work->bytes);
}

StandIn stand_in = {.replay = replay};

int cuCtxSynchronize(void) {
    current_device();
    wait_for_work();
    return 0;
}

int cuStreamSynchronize(void *stream __attribute__((unused))) {
    return cuCtxSynchronize();
}

int cuStreamIsCapturing(void *stream __attribute__((unused)), int *status) {
    *status = stand_in.capturing;
    return 0;
}
