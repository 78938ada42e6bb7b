#include "engines/cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOT_THERE ": cannot open shared object file: No such file"

typedef struct Search {
    void *library;
    Error failure; /* the first that says more than that a file is not there */
} Search;

/* Tries the path unless the library is found already. */
PRINTF_LIKE(3) static void try_path(Search *search, int flags, const char *format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path, sizeof path, format, args);
    va_end(args);
    if (search->library || length >= PATH_MAX) return;
    search->library = dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
    const char *cause = search->library ? NULL : dlerror();
    if (cause && (strncmp(cause, path, (size_t)length) != 0 || !strstr(cause + length, NOT_THERE)))
        error_set(&search->failure, FUSEL_UNSUPPORTED, "%s", cause);
}

/* The folder of Python packages that PyTorch or fusel was loaded from. */
static int note_site(struct dl_phdr_info *library, size_t size __attribute__((unused)), void *site) {
    const char *inside = strstr(library->dlpi_name, "/torch/lib/");
    if (!inside) inside = strstr(library->dlpi_name, "/fusel/_native.");
    if (inside) snprintf(site, PATH_MAX, "%.*s", (int)(inside - library->dlpi_name), library->dlpi_name);
    return inside != NULL;
}

/* `wheel` is its folder among NVIDIA's wheels, where it is not in the one that CUDA 13 gave to most. */
static void search_folders(Search *search, const char *file, const char *wheel) {
    char site[PATH_MAX] = "";
    const char *home = secure_getenv("CUDA_HOME");
    dl_iterate_phdr(note_site, site);
    try_path(search, 0, "%s", file);
    if (*site) try_path(search, 0, "%s/nvidia/cu13/lib/%s", site, file);
    if (*site) try_path(search, 0, "%s/nvidia/%s/lib/%s", site, wheel, file);
    try_path(search, 0, "%s/lib64/%s", home && *home ? home : "/usr/local/cuda", file);
    if (!search->library) error_set(&search->failure, FUSEL_UNSUPPORTED, "%s was not found", file);
}

/* A copy that the process has already is known to suit its driver. Otherwise take none that is too new. */
static void search_toolkit(Search *search, const char *file, const char *wheel, int release) {
    int version = INT_MAX;
    if (driver_library(NULL)) driver_library(NULL)->cuDriverGetVersion(&version);
    try_path(search, RTLD_NOLOAD, "%s", file);
    if (release <= version / 1000)
        search_folders(search, file, wheel);
    else
        error_set(&search->failure, FUSEL_UNSUPPORTED, "%s is too new for the driver", file);
}

static void search_cublas(Search *search) {
    try_path(search, RTLD_NOLOAD, "libcublas.so.12");
    search_toolkit(search, "libcublas.so.13", "cublas", 13);
    search_toolkit(search, "libcublas.so.12", "cublas", 12);
}

/* NVRTC opens its builtins by name alone, so from a folder that is not on the library path it finds them only
 * if they are loaded. If they are missing, its log will say so. */
static void search_nvrtc(Search *search, const char *file, int release, Nvrtc *functions) {
    search_toolkit(search, file, "cuda_nvrtc", release);
    if (!search->library) return;
#define AS_OPTIONAL(symbol, ...) functions->symbol = (int (*)(__VA_ARGS__))dlsym(search->library, #symbol);
    NVRTC_LATER_FUNCTIONS(AS_OPTIONAL)
    AS_OPTIONAL(nvrtcVersion, int *, int *)
    char folder[PATH_MAX];
    int major = 0, minor = 0;
    if (functions->nvrtcVersion && !functions->nvrtcVersion(&major, &minor) &&
        !dlinfo(search->library, RTLD_DI_ORIGIN, folder))
        try_path(&(Search){0}, 0, "%s/libnvrtc-builtins.so.%d.%d", folder, major, minor);
}

static void *look_up(Search *search, const char *symbol) {
    void *function = dlsym(search->library, symbol);
    if (function) return function;
    error_clear(&search->failure);
    error_set(&search->failure, FUSEL_UNSUPPORTED, "it is too old (%s)", dlerror());
    return NULL;
}

/* Defines NAME_library(), which is NULL unless the library has every function. */
#define AS_LOOKUP(symbol, ...) &&(functions->symbol = (int (*)(__VA_ARGS__))look_up(search, #symbol))
#define DEFINE_LIBRARY(name, Type, FUNCTIONS, searching)    \
    static struct {                                         \
        Search search;                                      \
        Type functions;                                     \
        bool usable;                                        \
    } name;                                                 \
    static void open_##name(void) {                         \
        Search *search = &name.search;                      \
        Type *functions = &name.functions;                  \
        searching;                                          \
        name.usable = search->library FUNCTIONS(AS_LOOKUP); \
    }                                                       \
    const Type *name##_library(const char **cause) {        \
        static pthread_once_t once = PTHREAD_ONCE_INIT;     \
        pthread_once(&once, open_##name);                   \
        if (cause) *cause = name.search.failure.message;    \
        return name.usable ? &name.functions : NULL;        \
    }

static void search_driver(Search *search) {
    try_path(search, 0, "libcuda.so.1");
    if (!search->library) error_set(&search->failure, FUSEL_UNSUPPORTED, "libcuda.so.1 is not installed");
}

DEFINE_LIBRARY(driver, Driver, DRIVER_FUNCTIONS, search_driver(search))
DEFINE_LIBRARY(nvrtc_13, Nvrtc, NVRTC_FUNCTIONS, search_nvrtc(search, "libnvrtc.so.13", 13, functions))
DEFINE_LIBRARY(nvrtc_12, Nvrtc, NVRTC_FUNCTIONS, search_nvrtc(search, "libnvrtc.so.12", 12, functions))
DEFINE_LIBRARY(cublas, Cublas, CUBLAS_FUNCTIONS, search_cublas(search))
DEFINE_LIBRARY(cudnn, Cudnn, CUDNN_FUNCTIONS, search_folders(search, "libcudnn.so.9", "cudnn"))
