#include "engines/cuda/faults.h"

#include <pthread.h>
#include <string.h>

#include "base/map.h"

/* From the lowest bit up: after_update, the message, the step, the launch. */
enum { STEP_SHIFT = 32, LAUNCH_SHIFT = 42 };

typedef struct Message {
    const char *text;
    int number;
} Message;

static struct {
    pthread_mutex_t lock;
    Context cx; /* its error is that of whoever holds the lock */
    Map by_text;
    LIST(Message *) all;
} messages = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const Message *intern(const char *text) {
    Context *cx = &messages.cx;
    Message *message = map_get(&messages.by_text, text, strlen(text));
    if (message || !(message = NEW(cx, Message))) return message;
    *message = (Message){context_format(cx, "%s", text), messages.all.count};
    bool kept = message->text && LIST_PUSH(cx, messages.all, message) &&
                map_put(cx, &messages.by_text, message->text, strlen(text), message);
    return kept ? message : NULL;
}

int64_t fault_guard(int launch) {
    return (int64_t)(launch + 1) << LAUNCH_SHIFT;
}

bool fault_code(int launch, const Step *step, bool after_update, int64_t *code, Error *error) {
    Error fault = {0};
    error_at(&fault, FUSEL_INVALID, step->origin, "%s", prim_fault_text(step->prim, step->origin));
    pthread_mutex_lock(&messages.lock);
    messages.cx.error = error;
    const Message *message = intern(fault.message);
    pthread_mutex_unlock(&messages.lock);
    if (message)
        *code = fault_guard(launch) | (int64_t)step->index << STEP_SHIFT | (int64_t)message->number << 1 |
                after_update;
    return message != NULL;
}

const char *fault_message(uint64_t code) {
    pthread_mutex_lock(&messages.lock);
    const Message *message = messages.all.items[(uint32_t)code >> 1];
    pthread_mutex_unlock(&messages.lock);
    return message->text;
}
