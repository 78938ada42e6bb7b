/* A host program on the AscendCL runtime. It puts a model's tensors on the chip, launches the kernels in
 * order, and compares what they leave with what is expected. It exits with 0 if that is right, 1 if it is
 * wrong, and 2 if it cannot tell. Files are raw little-endian elements in row-major order, in the working
 * folder. */
#include <acl/acl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the code that binds the inputs. */
#define MAYBE_UNUSED __attribute__((unused))
// clang-format off
#define FROM_BITS(Type, pattern) (((union { int64_t bits; Type value; }){pattern}).value)
// clang-format on

typedef enum ChipComparison { AS_BITS, AS_FLOAT16, AS_BFLOAT16, AS_FLOAT32 } ChipComparison;

/* One allocation on the chip. */
typedef struct ChipMemory {
    const char *description;
    size_t count, element_size;
    const char *first, *expected; /* the files of its contents before and after the run; either may be NULL */
    ChipComparison comparison;
    void *on_host;
    char *on_chip;
} ChipMemory;

/* So many bytes into a memory; or with none, the value of the position of that number. */
typedef struct ChipArgument {
    ChipMemory *memory;
    int64_t number;
} ChipArgument;

typedef struct ChipLaunch {
    const char *function, *binary;
    uint32_t cores;
    uint32_t simt_bytes; /* of the buffer that a SIMT kernel may use; else 0 */
    int argument_count;
    const ChipArgument *arguments;
    const char *const *faults; /* their messages by step, or NULL if it has none */
} ChipLaunch;

typedef struct ChipPlan {
    ChipMemory *memories;       /* end with one that has no description */
    ChipMemory *fault;          /* the int32 in which a kernel reports one */
    const ChipLaunch *launches; /* end with one that has no function */
    int64_t *positions;
    const char *(*bind)(void); /* checks the inputs and sets the positions; gives a refusal, or NULL */
    double tolerance; /* as a part of an element's size and the mean size together; 0 for equal bits */
} ChipPlan;

static void give_up(const char *subject, const char *cause) {
    fprintf(stderr, "%s: %s\n", subject, cause);
    exit(2);
}

static void require(aclError code, const char *call) {
    if (code == ACL_SUCCESS) return;
    const char *cause = aclGetRecentErrMsg();
    fprintf(stderr, "AscendCL error %d\n", (int)code);
    give_up(call, cause ? cause : "it failed");
}

#define ACL(call) require(call, #call)

static void *read_whole(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *bytes = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!bytes || fseek(file, 0, SEEK_SET) || fread(bytes, 1, (size_t)length, file) != (size_t)length)
        give_up(path, "cannot read it");
    fclose(file);
    *size = (size_t)length;
    return bytes;
}

static size_t bytes_of(const ChipMemory *memory) {
    return memory->count * memory->element_size;
}

static void *read_tensor(const char *path, const ChipMemory *memory) {
    size_t size;
    void *bytes = read_whole(path, &size);
    if (size != bytes_of(memory)) give_up(path, "its size is not that of the tensor");
    return bytes;
}

/* A memory with no first contents gets a pattern, so that an element that no kernel writes shows. */
static void put_on_chip(ChipMemory *memory) {
    size_t size = bytes_of(memory);
    memory->on_host = memory->first ? read_tensor(memory->first, memory) : malloc(size + 1);
    if (!memory->on_host) give_up(memory->description, "out of memory");
    if (!memory->first) memset(memory->on_host, 0xa5, size);
    if (!size) return;
    ACL(aclrtMalloc((void **)&memory->on_chip, size, ACL_MEM_MALLOC_HUGE_FIRST));
    ACL(aclrtMemcpy(memory->on_chip, size, memory->on_host, size, ACL_MEMCPY_HOST_TO_DEVICE));
}

static void take_from_chip(const ChipMemory *memory) {
    size_t size = bytes_of(memory);
    if (size) ACL(aclrtMemcpy(memory->on_host, size, memory->on_chip, size, ACL_MEMCPY_DEVICE_TO_HOST));
}

/* These two go by their numbers, since their names differ from one release of CANN to the next. */
enum { LOAD_OPTION_MAGIC = 2, LAUNCH_ATTRIBUTE_SIMT_BYTES = 2 };

static void launch_and_wait(const ChipPlan *plan, const ChipLaunch *launch, aclrtStream stream) {
    size_t size;
    void *code = read_whole(launch->binary, &size);
    aclrtBinaryLoadOption magic = {(aclrtBinaryLoadOptionType)LOAD_OPTION_MAGIC,
                                   {.magic = ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE}};
    aclrtBinHandle binary;
    aclrtFuncHandle function;
    aclrtArgsHandle arguments;
    ACL(aclrtBinaryLoadFromData(code, size, &(aclrtBinaryLoadOptions){&magic, 1}, &binary));
    ACL(aclrtBinaryGetFunction(binary, launch->function, &function));
    ACL(aclrtKernelArgsInit(function, &arguments));
    for (int i = 0; i < launch->argument_count; i++) {
        const ChipArgument *argument = &launch->arguments[i];
        int64_t word = argument->memory ? (int64_t)(intptr_t)(argument->memory->on_chip + argument->number)
                                        : plan->positions[argument->number];
        aclrtParamHandle parameter;
        ACL(aclrtKernelArgsAppend(arguments, &word, sizeof word, &parameter));
    }
    ACL(aclrtKernelArgsFinalize(arguments));
    aclrtLaunchKernelAttr simt = {(aclrtLaunchKernelAttrId)LAUNCH_ATTRIBUTE_SIMT_BYTES,
                                  {.rsv = {launch->simt_bytes}}};
    aclrtLaunchKernelCfg configuration = {&simt, 1};
    ACL(aclrtLaunchKernelWithConfig(function, launch->cores, stream,
                                    launch->simt_bytes ? &configuration : NULL, arguments, NULL));
    ACL(aclrtSynchronizeStream(stream));
    ACL(aclrtBinaryUnLoad(binary));
    free(code);
}

/* A fault ends the run before a later kernel changes a variable. */
static void run_launches(const ChipPlan *plan, aclrtStream stream) {
    int32_t *fault = plan->fault->on_host;
    *fault = 0;
    ACL(aclrtMemcpy(plan->fault->on_chip, sizeof *fault, fault, sizeof *fault, ACL_MEMCPY_HOST_TO_DEVICE));
    for (const ChipLaunch *launch = plan->launches; launch->function; launch++) {
        launch_and_wait(plan, launch, stream);
        if (launch->faults) take_from_chip(plan->fault);
        if (launch->faults && *fault) give_up(launch->function, launch->faults[*fault - 1]);
    }
}

static uint64_t bits_at(const ChipMemory *memory, const void *elements, size_t i) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)elements + i * memory->element_size, memory->element_size);
    return bits;
}

static double float_at(const ChipMemory *memory, const void *elements, size_t i) {
    int fraction = memory->comparison == AS_FLOAT16 ? 10 : memory->comparison == AS_BFLOAT16 ? 7 : 23;
    int top = memory->comparison == AS_FLOAT16 ? 31 : 255;
    uint64_t bits = bits_at(memory, elements, i), low = bits & ((1U << fraction) - 1);
    int exponent = (int)(bits >> fraction) & top;
    double size = exponent == top ? (low ? NAN : INFINITY)
                  : exponent      ? ldexp((double)(low | 1U << fraction), exponent - top / 2 - fraction)
                                  : ldexp((double)low, 1 - top / 2 - fraction);
    return bits >> (8 * memory->element_size - 1) ? -size : size;
}

static int is_right(const ChipMemory *memory, double tolerance) {
    void *expected = read_tensor(memory->expected, memory);
    int is_float = memory->comparison != AS_BITS;
    double mean = 0;
    for (size_t i = 0; is_float && i < memory->count; i++)
        if (isfinite(float_at(memory, expected, i)))
            mean += fabs(float_at(memory, expected, i)) / (double)memory->count;
    size_t wrong = 0, first = 0;
    for (size_t i = 0; i < memory->count; i++) {
        if (bits_at(memory, memory->on_host, i) == bits_at(memory, expected, i)) continue;
        if (is_float && tolerance > 0) {
            double a = float_at(memory, memory->on_host, i), b = float_at(memory, expected, i);
            if (isfinite(b) ? fabs(a - b) <= tolerance * (fabs(b) + mean) : isnan(a) && isnan(b)) continue;
        }
        if (!wrong++) first = i;
    }
    printf("%s: %s", memory->description, wrong ? "WRONG" : "right\n");
    if (wrong) printf(" in %zu of %zu elements; element %zu ", wrong, memory->count, first);
    if (wrong && is_float)
        printf("is %.9g, not %.9g\n", float_at(memory, memory->on_host, first),
               float_at(memory, expected, first));
    else if (wrong)
        printf("has the bits %#llx, not %#llx\n", (unsigned long long)bits_at(memory, memory->on_host, first),
               (unsigned long long)bits_at(memory, expected, first));
    free(expected);
    return !wrong;
}

static int check_plan(const ChipPlan *plan, int32_t device) {
    aclrtStream stream;
    ACL(aclInit(NULL));
    ACL(aclrtSetDevice(device));
    ACL(aclrtCreateStream(&stream));
    for (ChipMemory *memory = plan->memories; memory->description; memory++) put_on_chip(memory);
    const char *refusal = plan->bind();
    if (refusal) give_up("the inputs are refused", refusal);
    run_launches(plan, stream);
    int right = 1;
    for (ChipMemory *memory = plan->memories; memory->description; memory++) {
        if (memory->expected) {
            take_from_chip(memory);
            right &= is_right(memory, plan->tolerance);
        }
        if (memory->on_chip) ACL(aclrtFree(memory->on_chip));
        free(memory->on_host);
    }
    ACL(aclrtDestroyStream(stream));
    ACL(aclrtResetDevice(device));
    ACL(aclFinalize());
    return !right;
}
