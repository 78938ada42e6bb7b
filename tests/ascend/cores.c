/* Linked by vendor.py to kernels that were converted for the CPU. It runs them one core after another. */
#include "cores.h"

#include <stdlib.h>
#include <string.h>

/* A plan that lacks a pad reads past its buffers. */
enum { SLACK = 4096 };

typedef struct CoreBuffer {
    struct CoreBuffer *older;
    _Alignas(16) char bytes[];
} CoreBuffer;

static CoreBuffer *newest;

/* Not cleared, so that a read of what nothing wrote shows. */
void *_mlir_memref_to_llvm_alloc(size_t size) {
    CoreBuffer *buffer = malloc(sizeof *buffer + size + SLACK);
    if (!buffer) abort();
    buffer->older = newest;
    newest = buffer;
    return memset(buffer->bytes, 0x5a, size + SLACK);
}

void run_on_cores(PackedKernel *kernel, int count, const int64_t *arguments) {
    for (int core = 0; core < count; core++) {
        kernel(arguments, core);
        for (CoreBuffer *older; newest; newest = older) {
            older = newest->older;
            free(newest);
        }
    }
}
