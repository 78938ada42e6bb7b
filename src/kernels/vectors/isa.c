#include "kernels/vectors/isa.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <pthread.h>

static pthread_once_t detection = PTHREAD_ONCE_INIT;
static Isa best = ISA_baseline;
static bool has_byte_dots[ISA_COUNT];

/* Run once, since cpuid takes tens of microseconds under a hypervisor. */
static void detect(void) {
    unsigned eax, ebx, ecx, edx;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    __builtin_cpu_init();
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    best = has_avx512 ? ISA_avx512 : ISA_avx2;
    enum { FEATURES = 7, AVX512_VNNI = 1 << 11, AVX_VNNI = 1 << 4 };
    if (!__get_cpuid_count(FEATURES, 0, &eax, &ebx, &ecx, &edx)) return;
    has_byte_dots[ISA_avx512] = has_avx512 && (ecx & AVX512_VNNI);
    has_byte_dots[ISA_avx2] =
        eax >= 1 && __get_cpuid_count(FEATURES, 1, &eax, &ebx, &ecx, &edx) && (eax & AVX_VNNI);
}

static Isa best_isa(void) {
    pthread_once(&detection, detect);
    return best;
}

bool isa_has_byte_dots(Isa isa) {
    return isa <= best_isa() && has_byte_dots[isa];
}
#else
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static Isa best_isa(void) {
    return ISA_COUNT - 1;
}

bool isa_has_byte_dots(Isa isa) {
    (void)isa;
#if defined(__ARM_FEATURE_DOTPROD)
    return true;
#elif defined(HWCAP_ASIMDDP)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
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
