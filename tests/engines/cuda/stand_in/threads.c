/* A cluster's threads, as coroutines. A warp or a block runs on to the next barrier before another starts,
 * and odd blocks take their warps from the last, so a missing barrier gives a wrong result. */
#include <ucontext.h>

#include "parts.h"

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10 };

/* A caller must assume nothing of the registers that a function which switches stacks leaves alone. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

typedef enum Stop { AT_SHUFFLE, AT_BARRIER, AT_CLUSTER_BARRIER, AT_TRAP, AT_END } Stop;

/* For __builtin_setjmp, which unlike swapcontext makes no system call. */
typedef void *Jump[5];

typedef struct Thread {
    Jump resume;
    void *stack;
    Stop stop;
    uint64_t offered[2]; /* in turn, since a lane may reach its next shuffle before this one is read */
    unsigned shuffles;
} Thread;

static Thread threads[MOST_BLOCKS_IN_A_CLUSTER * MOST_THREADS], *current;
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
    current->stop = stop;
    if (!__builtin_setjmp(current->resume)) jump(scheduler);
}

static void barrier(void) {
    stop_at(AT_BARRIER);
}

static void cluster_barrier(void) {
    stop_at(AT_CLUSTER_BARRIER);
}

static void trap(void) {
    stop_at(AT_TRAP);
}

static uint64_t shuffle(uint64_t own, int lane_mask) {
    REQUIRE(lane_mask < WARP, "a shuffle leaves its warp");
    unsigned turn = current->shuffles++ % 2;
    current->offered[turn] = own;
    stop_at(AT_SHUFFLE);
    return threads[(current - threads) ^ lane_mask].offered[turn];
}

Block block = {.barrier = barrier, .cluster_barrier = cluster_barrier, .trap = trap, .shuffle = shuffle};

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

OPAQUE static void resume(Thread *thread) {
    current = thread;
    if (__builtin_setjmp(scheduler)) return;
    if (!current->stack) start(current);
    jump(current->resume);
}

static Stop run_warp(Thread *of_block, int warp) {
    Thread *first = &of_block[warp * WARP];
    do {
        for (int lane = 0; lane < WARP; lane++) {
            block.thread.x = (unsigned)(warp * WARP + lane);
            resume(&first[lane]);
            if (first[lane].stop == AT_TRAP) return AT_TRAP;
            REQUIRE(first[lane].stop == first->stop, "a warp is divided at a shuffle or a barrier");
        }
    } while (first->stop == AT_SHUFFLE);
    return first->stop;
}

static Stop run_block(Thread *of_block, int warps) {
    Stop stop = AT_BARRIER;
    while (stop == AT_BARRIER)
        for (int i = 0; i < warps; i++) {
            Stop own = run_warp(of_block, block.block.x % 2 ? warps - 1 - i : i);
            if (own == AT_TRAP) return own;
            REQUIRE(i == 0 || own == stop, "some warps miss a barrier");
            stop = own;
        }
    return stop;
}

static Stop run_cluster(unsigned first, int blocks, int thread_count) {
    Stop stop = AT_CLUSTER_BARRIER;
    while (stop == AT_CLUSTER_BARRIER)
        for (int rank = 0; rank < blocks; rank++) {
            block.block.x = first + (unsigned)rank;
            Stop own = run_block(&threads[rank * thread_count], thread_count / WARP);
            if (own == AT_TRAP) return own;
            REQUIRE(rank == 0 || own == stop, "some blocks miss a barrier");
            stop = own;
        }
    return stop;
}

/* From the last block to the first, since nothing may depend on their order. */
bool run_grid(const HostKernel *kernel, unsigned blocks, int thread_count, void *const *pointers,
              const int64_t *numbers) {
    REQUIRE(thread_count % WARP == 0, "a block is not whole warps");
    running.kernel = kernel, running.pointers = pointers, running.numbers = numbers;
    for (int i = 0; i < kernel->cluster * thread_count; i++) threads[i].shuffles = 0;
    while (blocks)
        if (run_cluster(blocks -= (unsigned)kernel->cluster, kernel->cluster, thread_count) == AT_TRAP)
            return false;
    return true;
}
