/* A block's threads, as coroutines. A warp runs on to the next barrier before another starts, and odd blocks
 * take their warps from the last, so a missing barrier gives a wrong result. */
#include <ucontext.h>

#include "parts.h"

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10 };

/* A caller must assume nothing of the registers that a function which switches stacks leaves alone. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

typedef enum Stop { AT_SHUFFLE, AT_BARRIER, AT_END } Stop;

/* For __builtin_setjmp, which unlike swapcontext makes no system call. */
typedef void *Jump[5];

typedef struct Thread {
    Jump resume;
    void *stack;
    Stop stop;
    uint64_t offered[2]; /* in turn, since a lane may reach its next shuffle before this one is read */
    unsigned shuffles;
} Thread;

static Thread threads[MOST_THREADS];
static Jump scheduler;
static struct {
    const HostKernel *kernel;
    void *const *pointers;
    const int64_t *numbers;
} running;

OPAQUE _Noreturn static void jump(Jump to) {
    __builtin_longjmp(to, 1);
}

OPAQUE static void stop_at(Stop stop) {
    Thread *thread = &threads[block.thread.x];
    thread->stop = stop;
    if (!__builtin_setjmp(thread->resume)) jump(scheduler);
}

static void barrier(void) {
    stop_at(AT_BARRIER);
}

static uint64_t shuffle(uint64_t own, int lane_mask) {
    REQUIRE(lane_mask < WARP, "a shuffle leaves its warp");
    unsigned turn = threads[block.thread.x].shuffles++ % 2;
    threads[block.thread.x].offered[turn] = own;
    stop_at(AT_SHUFFLE);
    return threads[block.thread.x ^ (unsigned)lane_mask].offered[turn];
}

Block block = {.barrier = barrier, .shuffle = shuffle};

static void run_kernels(void) {
    for (;;) {
        running.kernel->entry(running.pointers, running.numbers);
        stop_at(AT_END);
    }
}

OPAQUE _Noreturn static void start(Thread *thread) {
    static ucontext_t context;
    thread->stack = malloc(STACK_BYTES);
    REQUIRE(thread->stack && !getcontext(&context), "out of memory");
    context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES};
    makecontext(&context, run_kernels, 0);
    setcontext(&context);
    abort();
}

OPAQUE static void resume(int index) {
    block.thread.x = (unsigned)index;
    if (__builtin_setjmp(scheduler)) return;
    if (!threads[block.thread.x].stack) start(&threads[block.thread.x]);
    jump(threads[block.thread.x].resume);
}

static Stop run_warp(int warp) {
    const Thread *first = &threads[warp * WARP];
    do {
        for (int lane = 0; lane < WARP; lane++) {
            resume(warp * WARP + lane);
            REQUIRE(first[lane].stop == first->stop, "a warp is divided at a shuffle or a barrier");
        }
    } while (first->stop == AT_SHUFFLE);
    return first->stop;
}

static void run_block(int warps) {
    for (int waiting = warps; waiting;) {
        waiting = 0;
        for (int i = 0; i < warps; i++)
            waiting += run_warp(block.block.x % 2 ? warps - 1 - i : i) == AT_BARRIER;
        REQUIRE(waiting == 0 || waiting == warps, "some warps miss a barrier");
    }
}

/* From the last block to the first, since nothing may depend on their order. */
void run_grid(const HostKernel *kernel, unsigned blocks, int thread_count, void *const *pointers,
              const int64_t *numbers) {
    REQUIRE(thread_count % WARP == 0, "a block is not whole warps");
    running.kernel = kernel, running.pointers = pointers, running.numbers = numbers;
    for (int i = 0; i < thread_count; i++) threads[i].shuffles = 0;
    for (block.block.x = blocks; block.block.x--;) run_block(thread_count / WARP);
}
