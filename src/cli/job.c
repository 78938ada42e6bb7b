#include "cli/job.h"

#include <stdlib.h>

#include "base/string_tensor.h"
#include "cli/values.h"
#include "import/npy.h"
#include "import/signature.h"
#include "lower/lower.h"
#include "runtime/model.h"
#include "runtime/storage.h"

static void free_model(void *model) {
    fusel_model_free(model);
}

static void free_job(void *held) {
    Job *job = held;
    for (int i = 0; job->outputs && i < job->fetches.count; i++) fusel_free(job->outputs[i].data);
    fusel_call_free(job->call);
}

static bool set_option(Context *cx, fusel_options *options, const char *key, const char *value) {
    return !value || succeeded(cx, fusel_options_set(options, key, value));
}

fusel_model *load_model(Context *cx, const CommandLine *line) {
    fusel_options *options = NULL;
    fusel_model *model = NULL;
    bool ok = succeeded(cx, fusel_options_new(&options)) && set_option(cx, options, "engine", line->engine) &&
              set_option(cx, options, "threads", line->threads) &&
              set_option(cx, options, "memory-limit", line->memory_limit) &&
              set_option(cx, options, "weights", line->weights) &&
              set_option(cx, options, "precision", line->precision) &&
              set_option(cx, options, "signature", line->signature);
    for (int i = 0; ok && i < line->disabled_passes.count; i++)
        ok = set_option(cx, options, "disable-pass", line->disabled_passes.items[i]);
    ok =
        ok && succeeded(cx, fusel_load(line->model, options, &model)) && context_defer(cx, free_model, model);
    fusel_options_free(options);
    return ok ? model : NULL;
}

/* Inputs */

static bool describe(const Job *job, const char *name, Tensor *type) {
    fusel_tensor described;
    if (!succeeded(job->cx, fusel_model_describe_as(job->model, FUSEL_INPUTS, name, &described)))
        return false;
    *type = tensor_from_public(&described);
    return type->dtype != FUSEL_SEQUENCE ||
           error_set(job->cx->error, FUSEL_UNSUPPORTED,
                     "input '%s' is a sequence, which only Python and C can give", name);
}

static const Port *key_of(const Job *job, const char *name) {
    Port *key = NEW(job->cx, Port), found = model_find_as(job->model->source, FUSEL_INPUTS, name);
    if (!key) return NULL;
    key->node = found.node; /* member by member, so that the padding stays zero */
    key->index = found.index;
    return key;
}

static bool is_variable(const Port *port) {
    return port->node && model_variable_index(port->node) >= 0;
}

/* Feeds the value, or makes a copy of it the variable's. It has no data if only its shape is known. */
static bool give(Job *job, const char *name, const Tensor *value) {
    Context *cx = job->cx;
    const Port *port = key_of(job, name);
    if (!port) return false;
    if (map_get(&job->given, port, sizeof *port))
        return error_set(cx->error, FUSEL_MISUSE, "'%s' is given twice", name);
    if (!map_put(cx, &job->given, port, sizeof *port, job)) return false;
    fusel_tensor tensor = {.data = (void *)value->data, .dtype = value->dtype, .rank = value->shape.rank};
    memcpy(tensor.shape, value->shape.dims, sizeof tensor.shape);
    if (tensor.dtype == FUSEL_STRING && tensor.data &&
        !(tensor.data = strings_from_handles(cx, value->data, shape_count(&value->shape))))
        return false;
    if (!is_variable(port)) return LIST_PUSH(cx, job->feeds, name) && LIST_PUSH(cx, job->inputs, tensor);
    return succeeded(cx, (tensor.data ? fusel_variable_set : variable_assume)(job->model, name, &tensor));
}

static bool give_file(Job *job, const char *name, const char *path) {
    Tensor type, value;
    if (!describe(job, name, &type) || !npy_read(job->cx, path, &value)) return false;
    if (value.dtype == NPY_ANY_TINY && !dtype_is_tiny(type.dtype))
        return error_set(job->cx->error, FUSEL_INVALID,
                         "%s holds bytes of no stated type, but the input '%s' is not of a tiny one", path,
                         name);
    if (value.dtype == NPY_ANY_TINY) value.dtype = type.dtype;
    if (convert_values(job->cx, &value, type.dtype)) return give(job, name, &value);
    const char *subject = context_format(job->cx, "%s: input '%s'", path, name);
    return subject && error_prefix(job->cx->error, subject);
}

static bool give_stand_in(Job *job, const char *name, Tensor type) {
    if (job->stand_in == STAND_IN_DATA) {
        int64_t bytes = shape_count(&type.shape) * dtype_size(type.dtype);
        if (!storage_check_limit(bytes, job->model->options.memory_limit, job->cx->error) ||
            !make_up_values(job->cx, &type))
            return false;
    }
    return give(job, name, &type);
}

static bool parse_extent(const char **text, int64_t *extent) {
    if (**text < '0' || **text > '9') return false;
    char *end = NULL;
    *extent = strtoll(*text, &end, 10);
    *text = end;
    return true;
}

/* "4x7", or with a range "1..512x7"; nothing at all for a scalar. */
static bool parse_shape(const char *text, Shape *least, Shape *most) {
    for (most->rank = 0; *text; most->rank++) {
        int axis = most->rank;
        if ((axis && *text++ != 'x') || axis == MAX_RANK || !parse_extent(&text, &least->dims[axis]))
            return false;
        most->dims[axis] = least->dims[axis];
        if (strncmp(text, "..", 2) != 0) continue;
        text += 2;
        if (!parse_extent(&text, &most->dims[axis]) || most->dims[axis] < least->dims[axis]) return false;
    }
    return shape_count(most) >= 0;
}

/* `feed` is the number that the tensor has if it has become one. */
static bool note_ranges(Job *job, const char *name, int feed, const Shape *least, const Shape *most) {
    for (int axis = 0; axis < most->rank; axis++) {
        if (least->dims[axis] == most->dims[axis]) continue;
        if (job->stand_in != STAND_IN_RANGES || feed == job->feeds.count)
            return error_set(job->cx->error, FUSEL_MISUSE,
                             "--shape %s: only the inputs of compile take ranges", name);
        if (!LIST_PUSH(job->cx, job->ranges, (ExtentRange){feed, axis, least->dims[axis], most->dims[axis]}))
            return false;
    }
    return true;
}

static bool give_shape(Job *job, const char *name, const char *text) {
    Error *error = job->cx->error;
    Tensor type;
    Shape least;
    int feed = job->feeds.count;
    if (!describe(job, name, &type)) return false;
    if (!parse_shape(text, &least, &type.shape))
        return error_set(error, FUSEL_MISUSE,
                         "--shape %s=%s: write a shape as 4x7, within the limits on rank and size", name,
                         text);
    if (!type.dtype)
        return error_set(error, FUSEL_INVALID, "%s: the dtype of '%s' is not known; give it with --input",
                         job->line->model, name);
    return give_stand_in(job, name, type) && note_ranges(job, name, feed, &least, &type.shape);
}

static bool give_each(Job *job, Words pairs,
                      bool (*give_one)(Job *job, const char *name, const char *value)) {
    for (int i = 0; i < pairs.count; i++) {
        const char *equals = strchr(pairs.items[i], '=');
        const char *name = context_string(job->cx, pairs.items[i], (size_t)(equals - pairs.items[i]));
        if (!name || !give_one(job, name, equals + 1)) return false;
    }
    return true;
}

/* Stands in for what the call needs in this role, was not given, and has a type that is known in full. */
static bool give_declared(Job *job, const fusel_call *call, fusel_role role) {
    for (int i = 0; i < fusel_call_count(call, role); i++) {
        const char *name = context_format(job->cx, "%s", fusel_call_name(call, role, i));
        const Port *port = name ? key_of(job, name) : NULL;
        Tensor type;
        if (!port || !describe(job, name, &type)) return false;
        bool wanted =
            !map_get(&job->given, port, sizeof *port) && type.dtype && shape_count(&type.shape) >= 0;
        if (wanted && !give_stand_in(job, name, type)) return false;
    }
    return true;
}

/* The call */

/* The words, ending with NULL. */
static const char **terminated(Context *cx, Words words) {
    const char **list = NEW_ARRAY(cx, const char *, words.count + 1);
    for (int i = 0; list && i < words.count; i++) list[i] = words.items[i];
    return list;
}

static bool prepare(Job *job) {
    Context *cx = job->cx;
    const CommandLine *line = job->line;
    const char **fetches = line->fetches.count ? terminated(cx, line->fetches) : NULL;
    const char **targets = terminated(cx, line->targets);
    /* If this trial is refused, the real call is too, or else it feeds an inner tensor. */
    fusel_call *trial = NULL;
    if (job->stand_in && context_ok(cx) &&
        fusel_prepare(job->model, NULL, fetches, targets, &trial) == FUSEL_OK)
        give_declared(job, trial, FUSEL_INPUTS);
    fusel_call_free(trial);
    const char **feeds = terminated(cx, job->feeds);
    return context_ok(cx) && succeeded(cx, fusel_prepare(job->model, feeds, fetches, targets, &job->call)) &&
           (!job->stand_in || job->model->source->saved || give_declared(job, job->call, FUSEL_VARIABLES));
}

Job *job_new(Context *cx, const CommandLine *line, StandIn stand_in) {
    Job *job = NEW(cx, Job);
    if (!job) return NULL;
    *job = (Job){.cx = cx, .line = line, .stand_in = stand_in, .model = load_model(cx, line)};
    if (!job->model || !context_defer(cx, free_job, job) || !give_each(job, line->inputs, give_file) ||
        !give_each(job, line->shapes, give_shape) || !prepare(job))
        return NULL;
    for (int i = 0; i < fusel_call_count(job->call, FUSEL_OUTPUTS); i++)
        if (!LIST_PUSH(cx, job->fetches, fusel_call_name(job->call, FUSEL_OUTPUTS, i))) return NULL;
    if (!job->fetches.count && !line->targets.count && !job->model->source->signature) {
        error_set(cx->error, FUSEL_MISUSE, "%s has no outputs: say what to run with --fetch or --target",
                  line->model);
        return NULL;
    }
    job->outputs = NEW_ARRAY(cx, fusel_tensor, job->fetches.count);
    return job->outputs ? job : NULL;
}

bool job_run(Job *job, const volatile int *interrupt) {
    fusel_host host = {.size = sizeof host, .interrupt = interrupt, .profile = job->profile};
    /* A run writes numbers over those of the last one, but allocates strings. */
    for (fusel_tensor *output = job->outputs; output < job->outputs + job->fetches.count; output++) {
        if (output->dtype != FUSEL_STRING) continue;
        fusel_free(output->data);
        *output = (fusel_tensor){0};
    }
    if (!succeeded(job->cx, fusel_run(job->call, job->inputs.items, job->outputs, &host))) return false;
    for (int i = 0; i < job->fetches.count; i++)
        if (job->outputs[i].dtype == FUSEL_SEQUENCE || job->outputs[i].dtype == FUSEL_NOTHING)
            return error_set(job->cx->error, FUSEL_UNSUPPORTED,
                             "output '%s' is a sequence or an empty optional, which only Python and C can "
                             "take; --fetch the others",
                             job->fetches.items[i]);
    return true;
}
