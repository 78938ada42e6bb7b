#include "engines/cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

/* A toolkit's library comes in one version for each major release of CUDA. */
static const int releases[] = {13, 12};

typedef struct Search {
    const char *name;    /* "nvrtc" is libnvrtc.so.13 */
    const char *wheel;   /* its folder among NVIDIA's wheels, before CUDA 13 gave them all one */
    char site[PATH_MAX]; /* the folder of Python packages that PyTorch was loaded from, or "" */
} Search;

static int note_site(struct dl_phdr_info *library, size_t size __attribute__((unused)), void *argument) {
    Search *search = argument;
    const char *inside = strstr(library->dlpi_name, "/torch/lib/");
    if (!inside) inside = strstr(library->dlpi_name, "/fusel/_native.");
    if (inside)
        snprintf(search->site, sizeof search->site, "%.*s", (int)(inside - library->dlpi_name),
                 library->dlpi_name);
    return inside != NULL;
}

PRINTF_LIKE(2) static void *open_path(int flags, const char *format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return length < PATH_MAX ? dlopen(path, RTLD_NOW | RTLD_LOCAL | flags) : NULL;
}

static void *open_release(const Search *search, int release) {
    const char *name = search->name, *home = secure_getenv("CUDA_HOME");
    void *library = open_path(0, "lib%s.so.%d", name, release);
    if (!library && *search->site)
        library = open_path(0, "%s/nvidia/cu%d/lib/lib%s.so.%d", search->site, release, name, release);
    if (!library && *search->site)
        library = open_path(0, "%s/nvidia/%s/lib/lib%s.so.%d", search->site, search->wheel, name, release);
    return library ? library
                   : open_path(0, "%s/lib64/lib%s.so.%d", home && *home ? home : "/usr/local/cuda", name,
                               release);
}

/* A copy that the process has already is known to suit its driver. Otherwise take none that is too new for
 * it. */
static void *open_from_toolkit(const char *name, const char *wheel) {
    Search search = {.name = name, .wheel = wheel};
    void *library = NULL;
    for (int i = 0; !library && i < COUNT_OF(releases); i++)
        library = open_path(RTLD_NOLOAD, "lib%s.so.%d", name, releases[i]);
    int version = INT_MAX;
    if (driver_library()) driver_library()->cuDriverGetVersion(&version);
    dl_iterate_phdr(note_site, &search);
    for (int i = 0; !library && i < COUNT_OF(releases); i++)
        if (releases[i] <= version / 1000) library = open_release(&search, releases[i]);
    return library;
}

/* Defines NAME_library(), which is NULL unless the library has every function. */
#define AS_LOOKUP(symbol, ...) &&(functions.symbol = (int (*)(__VA_ARGS__))dlsym(library, #symbol))
#define DEFINE_LIBRARY(name, Type, FUNCTIONS, opening)               \
    static const Type *name##_found;                                 \
    static void open_##name(void) {                                  \
        static Type functions;                                       \
        void *library = opening;                                     \
        if (library FUNCTIONS(AS_LOOKUP)) name##_found = &functions; \
    }                                                                \
    const Type *name##_library(void) {                               \
        static pthread_once_t once = PTHREAD_ONCE_INIT;              \
        pthread_once(&once, open_##name);                            \
        return name##_found;                                         \
    }

DEFINE_LIBRARY(driver, Driver, DRIVER_FUNCTIONS, dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))
DEFINE_LIBRARY(nvrtc, Nvrtc, NVRTC_FUNCTIONS, open_from_toolkit("nvrtc", "cuda_nvrtc"))
DEFINE_LIBRARY(cublas, Cublas, CUBLAS_FUNCTIONS, open_from_toolkit("cublas", "cublas"))
