#include "engines/cuda/compiler.h"

#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "base/thread_state.h"

/* IEEE arithmetic, with nothing contracted. Pasted functions do not say that they are for the device. */
#define OPTIONS                                                                                            \
    "-std=c++20", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false", "-default-device", \
        "-w"
#define AS_TEXT(...) #__VA_ARGS__
#define EXPANDED_AS_TEXT(...) AS_TEXT(__VA_ARGS__)

/* NVRTC has no standard headers. */
static const char *const header_names[] = {"stdint.h", "stdbool.h"};
static const char *const headers[] = {
    "typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;\n"
    "typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;\n"
    "typedef unsigned long long uint64_t;\n",
    "\n"};

/* The newest that the compiler knows and the GPU can run, or 0. */
static int best_architecture(Context *cx, const Nvrtc *nvrtc, int architecture) {
    int count = 0, best = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = NEW_ARRAY(cx, int, count);
    if (!known || nvrtc->nvrtcGetSupportedArchs(known)) return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= architecture) best = MAX(best, known[i]);
    return best;
}

/* The architecture to build for, or 0 with the cause. */
static int try_release(Context *cx, const Nvrtc *nvrtc, int architecture, const char **cause) {
    int best = nvrtc ? best_architecture(cx, nvrtc, architecture) : 0;
    if (nvrtc && !best) *cause = "it cannot build for this GPU";
    return best;
}

bool gpu_compiler_find(Context *cx, int architecture, GpuCompiler *compiler) {
    const char *newer = NULL, *older = NULL;
    int best = try_release(cx, compiler->nvrtc = nvrtc_13_library(&newer), architecture, &newer);
    if (!best) best = try_release(cx, compiler->nvrtc = nvrtc_12_library(&older), architecture, &older);
    if (!best)
        return error_set(
            cx->error, FUSEL_UNSUPPORTED,
            "the engine cuda needs an NVRTC for compute capability %d.%d, which comes with the CUDA "
            "toolkit and with PyTorch. NVRTC 13: %s. NVRTC 12: %s",
            architecture / 10, architecture % 10, newer, older);
    int major = 0, minor = 0;
    compiler->nvrtc->nvrtcVersion(&major, &minor);
    compiler->architecture = context_format(cx, "%s_%d", best == architecture ? "sm" : "compute", best);
    if (!compiler->architecture) return false;
    compiler->identity = context_format(cx, "NVRTC %d.%d %s %s", major, minor, compiler->architecture,
                                        EXPANDED_AS_TEXT(OPTIONS));
    return context_ok(cx);
}

typedef int SizeGetter(void *program, size_t *bytes);
typedef int TextGetter(void *program, char *text);

static char *take(Context *cx, void *program, SizeGetter *get_size, TextGetter *get, size_t *bytes) {
    char *text = get_size(program, bytes) ? NULL : context_alloc(cx, *bytes + 1, 1);
    return text && !get(program, text) ? text : NULL;
}

static bool fail(Context *cx, const Nvrtc *nvrtc, void *program, int status) {
    if (interrupt_pending()) return error_set(cx->error, FUSEL_INTERRUPTED, "interrupted");
    size_t bytes = 0;
    const char *log =
        program ? take(cx, program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &bytes) : NULL;
    return error_set(cx->error, status == COMPILER_OUT_OF_MEMORY ? FUSEL_NO_MEMORY : FUSEL_INTERNAL,
                     "NVRTC could not build a kernel (status %d): %s", status, log ? log : "");
}

/* NVRTC asks from any thread, and must never hear no after yes. */
typedef struct Cancellation {
    const volatile int *interrupt;
    atomic_bool cancelled;
} Cancellation;

static int cancels(void *argument, void *reserved __attribute__((unused))) {
    Cancellation *cancellation = argument;
    if (*cancellation->interrupt) cancellation->cancelled = true;
    return cancellation->cancelled;
}

bool gpu_compile(Context *cx, const GpuCompiler *compiler, const char *source, Bytes *image) {
    const Nvrtc *nvrtc = compiler->nvrtc;
    const char *options[] = {context_format(cx, "--gpu-architecture=%s", compiler->architecture), OPTIONS};
    if (!options[0]) return false;
    void *program = NULL;
    int status =
        nvrtc->nvrtcCreateProgram(&program, source, "kernels.cu", COUNT_OF(headers), headers, header_names);
    Cancellation cancellation = {interrupt_flag(), false};
    if (!status && cancellation.interrupt && nvrtc->nvrtcSetFlowCallback)
        status = nvrtc->nvrtcSetFlowCallback(program, cancels, &cancellation);
    if (!status) status = nvrtc->nvrtcCompileProgram(program, COUNT_OF(options), options);
    bool finished = strncmp(compiler->architecture, "sm_", strlen("sm_")) == 0;
    size_t bytes = 0;
    const char *built = status     ? NULL
                        : finished ? take(cx, program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &bytes)
                                   : take(cx, program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &bytes);
    if (!built) fail(cx, nvrtc, program, status);
    if (program) nvrtc->nvrtcDestroyProgram(&program);
    *image = (Bytes){built, bytes};
    return built != NULL;
}
