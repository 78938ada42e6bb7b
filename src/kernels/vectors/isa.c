#include "kernels/vectors/isa.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <pthread.h>

static pthread_once_t detection = PTHREAD_ONCE_INIT;
static Isa best = ISA_baseline;

/* Run once, since cpuid takes tens of microseconds under a hypervisor. */
static void detect(void) {
    unsigned eax, ebx, ecx, edx;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    __builtin_cpu_init();
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    best = has_avx512 ? ISA_avx512 : ISA_avx2;
}

static Isa best_isa(void) {
    pthread_once(&detection, detect);
    return best;
}
#else
static Isa best_isa(void) {
    return ISA_COUNT - 1;
}
#endif

#define AS_NAME(isa, ...) #isa,
#define AS_WORD(isa, ...) " " #isa

const char *isa_name(Isa isa) {
    static const char *const names[ISA_COUNT] = {ISAS(AS_NAME, )};
    return names[isa];
}

bool isa_available(Isa isa) {
    return isa <= best_isa();
}

bool isa_choose(Isa *isa, Error *error) {
    const char *forced = getenv("FUSEL_ISA");
    *isa = best_isa();
    if (!forced || !*forced) return true;
    for (*isa = 0; *isa < ISA_COUNT; ++*isa) {
        if (strcmp(forced, isa_name(*isa)) != 0) continue;
        return isa_available(*isa) || error_set(error, FUSEL_UNSUPPORTED,
                                                "FUSEL_ISA asks for %s, but this machine goes only up to %s",
                                                forced, isa_name(best_isa()));
    }
    return error_set(error, FUSEL_UNSUPPORTED, "FUSEL_ISA is '%s', but this build has only:" ISAS(AS_WORD, ),
                     forced);
}
