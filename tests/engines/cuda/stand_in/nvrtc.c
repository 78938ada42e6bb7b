/* Builds the source for the host. Where the real NVRTC is installed it must take the source too, unless
 * STAND_IN_HOST_ONLY is set. */
#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "parts.h"

/* A misaligned pack, an index outside an array and an overflowing offset all trap. */
#define HOST_BUILD                                                                                         \
    HOST_COMPILER " -x c -std=gnu11 -O0 -w -pipe -fPIC -shared -nostdlib -ffp-contract=off -include " SHIM \
                  " -fsanitize=alignment,bounds,signed-integer-overflow -fsanitize-undefined-trap-on-error"

enum { COMPILATION_FAILED = 6, CANCELLED = 16 };

typedef struct Program {
    char *source;
    void *real; /* the same program in the real NVRTC, or NULL */
    Image *image;
    int (*cancels)(void *, void *);
    void *argument;
} Program;

static void *real_library(void) {
    return *REAL_NVRTC && !getenv("STAND_IN_HOST_ONLY") ? dlopen(REAL_NVRTC, RTLD_NOW) : NULL;
}

#define REAL(symbol) ((__typeof__(symbol) *)dlsym(real_library(), #symbol))

/* The version is part of the cache's keys, which must not meet those of real builds or of an older shim. */
int nvrtcVersion(int *major, int *minor) {
    *major = real_library() != NULL;
    *minor = SHIM_NUMBER;
    return 0;
}

static bool builtins_are_loaded(void) {
    char name[64];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", real_library() != NULL, SHIM_NUMBER);
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD) != NULL;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = 3;
    return 0;
}

int nvrtcGetSupportedArchs(int *architectures) {
    memcpy(architectures, (int[]){75, 80, 90}, 3 * sizeof *architectures);
    return 0;
}

int nvrtcSetFlowCallback(void *given, int (*cancels)(void *, void *), void *argument) {
    Program *program = given;
    program->cancels = cancels, program->argument = argument;
    return 0;
}

int nvrtcCreateProgram(void **made, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    Program *program = *made = calloc(1, sizeof *program);
    REQUIRE(program && (program->source = strdup(source)), "out of memory");
    return real_library()
               ? REAL(nvrtcCreateProgram)(&program->real, source, name, header_count, headers, header_names)
               : 0;
}

static Image *build_for_host(const char *source) {
    char path[4096], command[3 * sizeof path];
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/stand-in-XXXXXX", folder ? folder : "/tmp");
    close(mkstemp(path));
    snprintf(command, sizeof command, HOST_BUILD " - -o '%s' -lm", path);
    FILE *compiler = popen(command, "w");
    REQUIRE(compiler && fputs(source, compiler) >= 0, "cannot start the host's compiler");
    struct stat built;
    FILE *library = pclose(compiler) || stat(path, &built) ? NULL : fopen(path, "rb");
    unlink(path);
    if (!library) return NULL;
    Image *image = malloc(sizeof *image + (size_t)built.st_size);
    REQUIRE(image, "out of memory");
    image->bytes = fread(image->library, 1, (size_t)built.st_size, library);
    fclose(library);
    return image;
}

/* From 12.9 on NVRTC keeps a cache in the driver, through private functions that the stand-in lacks. */
static int build_for_real(void *program, int option_count, const char *const *options) {
    int major = 0, minor = 0;
    REAL(nvrtcVersion)(&major, &minor);
    const char *all[option_count + 1];
    memcpy(all, options, (size_t)option_count * sizeof *all);
    all[option_count] = "--no-cache";
    return REAL(nvrtcCompileProgram)(program, option_count + (major > 12 || minor >= 9), all);
}

/* STAND_IN_SOURCE names a file that gets the last source, to read or to build by hand. */
int nvrtcCompileProgram(void *given, int option_count, const char *const *options) {
    Program *program = given;
    const char *path = getenv("STAND_IN_SOURCE");
    FILE *copy = path ? fopen(path, "w") : NULL;
    if (copy) fputs(program->source, copy), fclose(copy);
    REQUIRE(builtins_are_loaded(), "NVRTC cannot find its builtins");
    if (program->cancels && program->cancels(program->argument, NULL)) return CANCELLED;
    stand_in.builds++;
    int status = program->real ? build_for_real(program->real, option_count, options) : 0;
    if (!status) program->image = build_for_host(program->source);
    return program->image ? 0 : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(void *given, size_t *bytes) {
    const Program *program = given;
    *bytes = 0;
    return program->real ? REAL(nvrtcGetProgramLogSize)(program->real, bytes) : 0;
}

int nvrtcGetProgramLog(void *given, char *log) {
    const Program *program = given;
    return program->real ? REAL(nvrtcGetProgramLog)(program->real, log) : 0;
}

int nvrtcGetCUBINSize(void *program, size_t *bytes) {
    *bytes = sizeof(Image) + ((Program *)program)->image->bytes;
    return 0;
}

int nvrtcGetCUBIN(void *program, char *image) {
    memcpy(image, ((Program *)program)->image, sizeof(Image) + ((Program *)program)->image->bytes);
    return 0;
}

int nvrtcGetPTXSize(void *program, size_t *bytes) {
    return nvrtcGetCUBINSize(program, bytes);
}

int nvrtcGetPTX(void *program, char *image) {
    return nvrtcGetCUBIN(program, image);
}

int nvrtcDestroyProgram(void **given) {
    Program *program = *given;
    if (program->real) REAL(nvrtcDestroyProgram)(&program->real);
    free(program->source);
    free(program->image);
    free(program);
    return 0;
}
