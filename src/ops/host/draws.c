#include "ops/host/draws.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KEY_WORDS = 2, COUNTER_WORDS = 4, DEPTH_SHIFT = 56 };

typedef struct SeededDraws {
    uint64_t seed;
    _Atomic uint64_t count;
} SeededDraws;

bool prepare_draws(Checking *checking, const uint64_t *seed) {
    checking->node->types[0] =
        (PartialType){.dtype = FUSEL_UINT32, .shape = {1, {KEY_WORDS + COUNTER_WORDS}}};
    SeededDraws *draws = seed ? NEW(checking->cx, SeededDraws) : NULL;
    const Subgraph *within = checking->node->within;
    /* A While's condition has a copy ahead of the loop, which must not draw the same numbers. */
    if (draws) *draws = (SeededDraws){*seed, within ? (uint64_t)within->depth << DEPTH_SHIFT : 0};
    checking->node->prepared = draws;
    return context_ok(checking->cx);
}

/* The counter's low half is left for the elements of the draw. */
bool host_draw(Hosting *hosting) {
    SeededDraws *draws = (SeededDraws *)hosting->node->prepared;
    uint64_t stream[] = {draws ? draws->seed : 0, 0, draws ? atomic_fetch_add(&draws->count, 1) : 0};
    if (!draws && syscall(SYS_getrandom, stream, sizeof *stream, 0) < 0) /* glibc 2.17 has no name for it */
        return host_fail(hosting, "the system gives no random seed");
    void *words = host_output(hosting, 0, FUSEL_UINT32, &hosting->node->types[0].shape);
    if (words) memcpy(words, stream, sizeof stream);
    return words != NULL;
}

RandomStream random_stream(Lowering *lowering) {
    Node *words = prelude_result(lowering);
    return (RandomStream){op_slice(lowering->graph, words, 0, 0, KEY_WORDS),
                          op_slice(lowering->graph, words, 0, KEY_WORDS, COUNTER_WORDS)};
}
