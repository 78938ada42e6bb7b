/* fusel runs tensor graphs with their memory-bound operators fused into few kernels.
 *
 *     fusel_model *model;
 *     fusel_call *call;
 *     const char *feeds[] = {"x", NULL}, *fetches[] = {"y", NULL};
 *     fusel_tensor x = {.data = values, .dtype = FUSEL_FLOAT32, .rank = 2, .shape = {4, 7}}, y = {0};
 *     if (fusel_load("graph.pb", NULL, &model) || fusel_prepare(model, feeds, fetches, NULL, &call) ||
 *         fusel_run(call, &x, &y, NULL))
 *         fprintf(stderr, "%s\n", fusel_error());
 *
 * A model and its calls may be used from many threads at once. Every *_free accepts NULL. */
#ifndef FUSEL_H
#define FUSEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FUSEL_API __attribute__((visibility("default")))

/* Errors */

typedef enum fusel_status {
    FUSEL_OK = 0,
    FUSEL_INVALID = 1,     /* the model or an input is wrong, or a file cannot be read */
    FUSEL_MISUSE = 2,      /* the call itself is wrong: a null pointer, an unknown option */
    FUSEL_UNSUPPORTED = 3, /* valid, but this build or engine cannot run it */
    FUSEL_NO_MEMORY = 4,
    FUSEL_INTERRUPTED = 5,
    FUSEL_INTERNAL = 6, /* fusel caught a fault of its own, such as a plan that does not verify */
} fusel_status;

/* The message of this thread's last failure. It names the file, the node and the cause. */
FUSEL_API const char *fusel_error(void);
FUSEL_API const char *fusel_version(void);

/* Tensors */

typedef enum fusel_dtype {
    FUSEL_NO_DTYPE = 0, /* not known before a run */
    FUSEL_BOOL,         /* one byte; a result is 0 or 1, and any other that is given counts as 1 */
    FUSEL_INT8,
    FUSEL_INT16,
    FUSEL_INT32,
    FUSEL_INT64,
    FUSEL_UINT8,
    FUSEL_UINT16,
    FUSEL_UINT32,
    FUSEL_UINT64,
    FUSEL_FLOAT16,
    FUSEL_BFLOAT16,
    FUSEL_FLOAT32,
    FUSEL_FLOAT64,
    FUSEL_STRING, /* a fusel_string */
    /* The types of quantised models. An element has a byte to itself, and lies in its lowest bits. */
    FUSEL_FLOAT8_E4M3FN,
    FUSEL_FLOAT8_E4M3FNUZ,
    FUSEL_FLOAT8_E5M2,
    FUSEL_FLOAT8_E5M2FNUZ,
    FUSEL_FLOAT8_E8M0FNU,
    FUSEL_FLOAT6_E2M3FN,
    FUSEL_FLOAT6_E3M2FN,
    FUSEL_FLOAT4_E2M1FN,
    FUSEL_INT4,
    FUSEL_UINT4,
    FUSEL_INT2,
    FUSEL_UINT2,
    /* For inputs and outputs that are no tensors: */
    FUSEL_SEQUENCE = 126, /* `data` is an array of shape[0] fusel_tensors; an output is one piece of memory */
    FUSEL_NOTHING = 127,  /* an optional that is empty; any other is given as what it holds */
} fusel_dtype;

/* Any bytes, which need not end with a NUL. */
typedef struct fusel_string {
    const char *data;
    size_t size;
} fusel_string;

typedef enum fusel_device { FUSEL_HOST = 0, FUSEL_CUDA = 1 } fusel_device;

#define FUSEL_MAX_RANK 16
#define FUSEL_UNKNOWN (-1) /* a rank or dimension that only a run decides */

/* Describes memory; it does not own it. Zero what you do not set. */
typedef struct fusel_tensor {
    void *data; /* the element at index 0, aligned to its own size */
    fusel_dtype dtype;
    fusel_device device;
    int device_index;
    int rank;
    bool strided; /* false: row-major with no gaps, and `strides` is ignored */
    int64_t shape[FUSEL_MAX_RANK];
    int64_t strides[FUSEL_MAX_RANK]; /* in elements; may be negative, and 0 in an input */
} fusel_tensor;

FUSEL_API const char *fusel_dtype_name(fusel_dtype dtype);
FUSEL_API size_t fusel_dtype_size(fusel_dtype dtype);

/* Options. A model copies them, and NULL stands for the defaults. */

typedef struct fusel_options fusel_options;

/* Calls `work(argument, worker, workers)` once for each worker in [0, workers), and returns when all
 * are done. `workers` is at most `wanted`; the calls may run one after another. */
typedef void fusel_work(void *argument, int worker, int workers);
typedef void fusel_parallel_for(void *host, int wanted, fusel_work *work, void *argument);

FUSEL_API fusel_status fusel_options_new(fusel_options **options);
/* Such as "engine", "threads" or "signature". The error for an unknown key lists them all. */
FUSEL_API fusel_status fusel_options_set(fusel_options *options, const char *key, const char *value);
/* Runs all parallel work on the host's threads in place of fusel's own. */
FUSEL_API fusel_status fusel_options_set_parallel_for(fusel_options *options, fusel_parallel_for *parallel,
                                                      void *host);
/* Loading with these options stops soon after the flag becomes non-zero. The model does not use it later. */
FUSEL_API fusel_status fusel_options_set_interrupt(fusel_options *options, const volatile int *interrupt);
FUSEL_API void fusel_options_free(fusel_options *options);

/* Models */

typedef struct fusel_model fusel_model;

/* Reads a SavedModel's folder, or a GraphDef, a MetaGraphDef or an ONNX model, told apart by content. */
FUSEL_API fusel_status fusel_load(const char *path, const fusel_options *options, fusel_model **model);
FUSEL_API fusel_status fusel_load_bytes(const void *bytes, size_t size, const fusel_options *options,
                                        fusel_model **model);
/* Free a model's calls before it. */
FUSEL_API void fusel_model_free(fusel_model *model);

typedef enum fusel_role { FUSEL_INPUTS, FUSEL_OUTPUTS, FUSEL_VARIABLES, FUSEL_SIGNATURES } fusel_role;

FUSEL_API int fusel_model_count(const fusel_model *model, fusel_role role);
/* NULL past the last one. The name lives as long as the model. */
FUSEL_API const char *fusel_model_name(const fusel_model *model, fusel_role role, int index);
/* The dtype and shape of any named tensor, as far as they are known before a run. */
FUSEL_API fusel_status fusel_model_describe(const fusel_model *model, const char *name, fusel_tensor *type);
/* The same, where a signature uses one name for an input, an output or a variable. */
FUSEL_API fusel_status fusel_model_describe_as(const fusel_model *model, fusel_role role, const char *name,
                                               fusel_tensor *type);
/* The model with another signature's inputs and outputs. It shares the variables, and is freed with `model`.
 */
FUSEL_API fusel_status fusel_model_signature(fusel_model *model, const char *name, fusel_model **signature);

/* What an ONNX file says about itself. Each function gives NULL past the last one, and for another kind of
 * model. What it gives lives as long as the model. */

typedef struct fusel_declaration {
    const char *name;
    const char *type; /* as ONNX writes it, such as "tensor(float)"; "" if the file has none */
    bool has_default; /* an input that need not be fed, and that FUSEL_INPUTS does not count */
    int rank;
    int64_t shape[FUSEL_MAX_RANK];
    const char *axis_names[FUSEL_MAX_RANK]; /* such as "batch", or NULL */
} fusel_declaration;

typedef struct fusel_metadata {
    fusel_string key, value;
    /* If not, the key is "producer_name", "producer_version", "domain", "model_version", "doc_string",
     * "graph.name" or "graph.doc_string". */
    bool is_custom;
} fusel_metadata;

/* An input or output as it is declared, which for an output may not be true. */
FUSEL_API const fusel_declaration *fusel_model_declaration(const fusel_model *model, fusel_role role,
                                                           int index);
FUSEL_API const fusel_metadata *fusel_model_metadata(const fusel_model *model, int index);
/* A file of external data, by its path from the model's folder. */
FUSEL_API const char *fusel_model_data_file(const fusel_model *model, int index);

/* Fails if the model's file or its external data has been changed, replaced or removed since it was read. */
FUSEL_API fusel_status fusel_model_check_files(const fusel_model *model);

/* Variables keep their value between runs. Runs that touch the same variable take turns, unless it is a
 * SavedModel's and no call writes it. */

/* Copies `value` in. */
FUSEL_API fusel_status fusel_variable_set(fusel_model *model, const char *name, const fusel_tensor *value);
/* Copies the value out; `value` is treated as an output of fusel_run. */
FUSEL_API fusel_status fusel_variable_get(fusel_model *model, const char *name, fusel_tensor *value);
/* Makes the caller's memory the variable, until it is set or bound again or the model is freed. */
FUSEL_API fusel_status fusel_variable_bind(fusel_model *model, const char *name, const fusel_tensor *memory);
/* Writes all variables as a TensorFlow checkpoint. `path` is its prefix, or a SavedModel's folder. An older
 * checkpoint there stays whole until the new one is. */
FUSEL_API fusel_status fusel_model_save(fusel_model *model, const char *path);

/* Building a model node by node. `fusel ops` lists the operators.
 * Errors are sticky: the first one is returned by fusel_builder_finish. */

typedef struct fusel_builder fusel_builder;

FUSEL_API fusel_status fusel_builder_new(fusel_builder **builder);
/* `type` gives the dtype and shape, in which the rank or any dimension may be FUSEL_UNKNOWN. */
FUSEL_API void fusel_build_input(fusel_builder *builder, const char *name, const fusel_tensor *type);
FUSEL_API void fusel_build_variable(fusel_builder *builder, const char *name, const fusel_tensor *type);
/* Copies `value`. */
FUSEL_API void fusel_build_constant(fusel_builder *builder, const char *name, const fusel_tensor *value);
/* `inputs` ends with NULL. "node:1" is a node's second result, "^node" only orders this node after
 * that one, and "" leaves an optional input out. */
FUSEL_API void fusel_build_node(fusel_builder *builder, const char *name, const char *op,
                                const char *const *inputs);
/* These set an attribute of the node added last. */
FUSEL_API void fusel_build_int(fusel_builder *builder, const char *key, int64_t value);
FUSEL_API void fusel_build_ints(fusel_builder *builder, const char *key, const int64_t *values, int count);
FUSEL_API void fusel_build_float(fusel_builder *builder, const char *key, double value);
FUSEL_API void fusel_build_string(fusel_builder *builder, const char *key, const char *value);
FUSEL_API void fusel_build_dtype(fusel_builder *builder, const char *key, fusel_dtype value);
FUSEL_API void fusel_build_output(fusel_builder *builder, const char *name);
/* Frees the builder, whatever the status. */
FUSEL_API fusel_status fusel_builder_finish(fusel_builder *builder, const fusel_options *options,
                                            fusel_model **model);
FUSEL_API void fusel_builder_free(fusel_builder *builder);

/* Calls */

typedef struct fusel_call fusel_call;

/* Each list ends with NULL. Any tensor can be fed; targets are run but not returned. In place of a list,
 * NULL means the model's inputs that are needed, its outputs unless there are targets, and no targets. */
FUSEL_API fusel_status fusel_prepare(fusel_model *model, const char *const *feeds, const char *const *fetches,
                                     const char *const *targets, fusel_call **call);
FUSEL_API void fusel_call_free(fusel_call *call);
/* A call's feeds, its fetches, and the variables that it touches. A name lives as long as the call. */
FUSEL_API int fusel_call_count(const fusel_call *call, fusel_role role);
FUSEL_API const char *fusel_call_name(const fusel_call *call, fusel_role role, int index);

/* A profile collects the time of each kernel from the runs that are given it, on any threads. Free it before
 * the models of those runs. */

typedef struct fusel_profile fusel_profile;

FUSEL_API fusel_status fusel_profile_new(fusel_profile **profile);
/* As "text", the slowest kernel first; as a Chrome "trace"; or as "html", the plan that took longest. The
 * string is to give to fusel_free. */
FUSEL_API fusel_status fusel_profile_report(fusel_profile *profile, const char *format, char **text);
FUSEL_API void fusel_profile_free(fusel_profile *profile);

/* Lets an output that is a feed and then more along one axis, as a decoder's cache is, grow in place. */
typedef struct fusel_growth {
    /* Given, or 0: the feed's memory has room for this extent on `axis`, at the feed's strides. The run may
     * write what lies past the feed's own extent, and nothing else may be there. */
    int64_t capacity;
    int axis;
    /* Set by the run, with `axis`: output number `output` continues this feed. If it fitted the room, it has
     * the feed's data and strides, and is not to be freed. */
    bool continued;
    int output;
} fusel_growth;

/* What a host may lend to one run. Set `size` to sizeof(fusel_host), and zero what you do not use. */
typedef struct fusel_host {
    size_t size;
    void *user;
    /* Gives memory, aligned to 64 bytes if it can, for output number `output`, whose dtype and shape are
     * in `type`, with its device: that of the run's inputs and outputs if any is on a GPU. Output -1 is
     * workspace, which the host may take back when the run's work is done. */
    void *(*allocate)(void *user, int output, const fusel_tensor *type, size_t bytes);
    void *stream;                  /* the CUDA stream to queue the work on, without waiting for it */
    bool has_stream;               /* since the default stream is NULL */
    int threads;                   /* overrides the model's option */
    const volatile int *interrupt; /* the run stops soon after this becomes non-zero */
    fusel_profile *profile;        /* for an engine that runs on the CPU */
    fusel_growth *growth;          /* one for each feed; for a run on the host whose outputs are all zeroed */
} fusel_host;

/* One tensor for each feed and each fetch, in their order. An output with a dtype is written where it is
 * and must have the result's dtype and shape; it may be one of the inputs. A zeroed output is filled in,
 * with memory from the host's `allocate`, or else with host memory to give to fusel_free. `host` may be NULL.
 * A failed run leaves every variable as it was, unless its message says otherwise. */
FUSEL_API fusel_status fusel_run(fusel_call *call, const fusel_tensor *inputs, fusel_tensor *outputs,
                                 const fusel_host *host);
/* Describes the plan for these inputs as "text", "json", "dot" or "html", in a string to give to
 * fusel_free. An input needs data only if a shape depends on it. */
FUSEL_API fusel_status fusel_explain(fusel_call *call, const fusel_tensor *inputs, const char *format,
                                     char **text);
/* The same, but it stops when `*interrupt` is set, as a run does. */
FUSEL_API fusel_status fusel_explain_until(fusel_call *call, const fusel_tensor *inputs, const char *format,
                                           const volatile int *interrupt, char **text);
/* How many plans the call's runs have made, and the seconds that they have spent on that. */
FUSEL_API fusel_status fusel_call_planning(fusel_call *call, int64_t *plans, double *seconds);
FUSEL_API void fusel_free(void *memory);

#ifdef __cplusplus
}
#endif
#endif
