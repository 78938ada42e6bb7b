/* The instruction sets that each file in a per_isa/ folder is built for, and the choice among them.
 *
 * Such a file defines `const Loops PER_ISA(loops)`. Its header says `DECLARE_PER_ISA(const Loops, loops)`,
 * and its user picks from `const Loops *const all[ISA_COUNT] = {EACH_ISA(loops)}`. */
#ifndef FUSEL_KERNELS_VECTORS_ISA_H
#define FUSEL_KERNELS_VECTORS_ISA_H

#include <stdbool.h>

#include "base/error.h"

/* From the least capable to the most. */
#if defined(__x86_64__)
#define ISAS(X, ...) X(baseline, __VA_ARGS__) X(avx2, __VA_ARGS__) X(avx512, __VA_ARGS__)
#elif defined(__aarch64__)
#define ISAS(X, ...) X(neon, __VA_ARGS__)
#else
#define ISAS(X, ...) X(baseline, __VA_ARGS__)
#endif

#define AS_ENUM(isa, ...) ISA_##isa,
typedef enum Isa { ISAS(AS_ENUM, ) ISA_COUNT } Isa;
#undef AS_ENUM

#define ISA_JOIN(name, isa) name##_##isa
#define ISA_SUFFIXED(name, isa) ISA_JOIN(name, isa)
#define ISA_DECLARATION(isa, Type, name) extern Type name##_##isa;
#define ISA_ADDRESS(isa, name) &name##_##isa,

/* The build defines ISA_NAME in per_isa/ files. */
#define PER_ISA(name) ISA_SUFFIXED(name, ISA_NAME)
#define DECLARE_PER_ISA(Type, name) ISAS(ISA_DECLARATION, Type, name)
#define EACH_ISA(name) ISAS(ISA_ADDRESS, name)

const char *isa_name(Isa isa);
bool isa_available(Isa isa);
/* Whether this machine also has a dot product of bytes, on vectors of that set's width: VNNI, or Arm's. */
bool isa_has_byte_dots(Isa isa);
/* The set that the environment variable FUSEL_ISA names, or else the best that this machine has. */
bool isa_choose(Isa *isa, Error *error);

#endif
