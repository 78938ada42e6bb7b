/* Release 12 of the stand-in's NVRTC, which has all else from the library that it links. Built by itself,
 * this also serves as the builtins, which only have to load. */
#include "../parts.h"

int nvrtcGetNumSupportedArchs(int *count) {
    *count = 1;
    return 0;
}

int nvrtcGetSupportedArchs(int *architectures) {
    *architectures = 70;
    return 0;
}
