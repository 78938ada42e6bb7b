/* Loading a model, and asking about it. */
#include "runtime/model.h"

#include "base/memory.h"
#include "import/import.h"
#include "lower/lower.h"
#include "runtime/status.h"

fusel_model *model_begin(void) {
    fusel_model *model = memory_allocate(sizeof *model);
    if (model) *model = (fusel_model){.cx = {.error = &model->error}};
    return model;
}

static bool add_variables(fusel_model *model) {
    model->variables = NEW_ARRAY(&model->cx, Variable, model->source->variables.count);
    for (int i = 0; model->variables && i < model->source->variables.count; i++)
        model->variables[i] = (Variable){.lock = PTHREAD_MUTEX_INITIALIZER};
    return model->variables != NULL;
}

fusel_status model_finish(fusel_model *model, const fusel_options *options, fusel_model **finished) {
    model->options = options ? *options : options_default();
    OWN_THREAD_STATE(model->options.interrupt);
    if (model->source && context_ok(&model->cx) && model_check(model->source, model->options.disabled) &&
        add_variables(model))
        model->weights = weight_cache_new(&model->error);
    if (model->weights) {
        *finished = model;
        return FUSEL_OK;
    }
    /* An importer names the file in its own errors. */
    fusel_status status = status_report(&model->error, model->source ? model->source->path : NULL);
    fusel_model_free(model);
    return status;
}

fusel_status fusel_load(const char *path, const fusel_options *options, fusel_model **model) {
    if (model) *model = NULL;
    if (!path || !model) return NULL_ARGUMENT();
    fusel_model *loading = model_begin();
    if (!loading) return OUT_OF_MEMORY();
    OWN_THREAD_STATE(options ? options->interrupt : NULL);
    loading->cx.maps_files = options && options->maps_weights;
    loading->source = import_file(&loading->cx, path);
    return model_finish(loading, options, model);
}

fusel_status fusel_load_bytes(const void *bytes, size_t size, const fusel_options *options,
                              fusel_model **model) {
    if (model) *model = NULL;
    if ((!bytes && size) || !model) return NULL_ARGUMENT();
    fusel_model *loading = model_begin();
    if (!loading) return OUT_OF_MEMORY();
    OWN_THREAD_STATE(options ? options->interrupt : NULL);
    loading->source = import_bytes(&loading->cx, bytes ? bytes : "", size);
    return model_finish(loading, options, model);
}

void fusel_model_free(fusel_model *model) {
    if (!model) return;
    for (int i = 0; model->variables && i < model->source->variables.count; i++) {
        variable_replace(&model->variables[i], &(Region){0}, false);
        pthread_mutex_destroy(&model->variables[i].lock);
    }
    if (model->weights) weight_cache_free(model->weights);
    context_release(&model->cx);
    memory_free(model);
}

static NamedPorts ports_in_role(const fusel_model *model, fusel_role role) {
    if (model && role == FUSEL_INPUTS) return model->source->inputs;
    if (model && role == FUSEL_OUTPUTS) return model->source->outputs;
    return model && role == FUSEL_VARIABLES ? model->source->variables : (NamedPorts){0};
}

int fusel_model_count(const fusel_model *model, fusel_role role) {
    return ports_in_role(model, role).count;
}

const char *fusel_model_name(const fusel_model *model, fusel_role role, int index) {
    NamedPorts ports = ports_in_role(model, role);
    return index >= 0 && index < ports.count ? ports.items[index].name : NULL;
}

fusel_status fusel_model_describe(const fusel_model *model, const char *name, fusel_tensor *type) {
    if (!model || !name || !type) return NULL_ARGUMENT();
    Port port = model_find(model->source, name);
    if (!port.node) {
        Error error = {0};
        error_set(&error, FUSEL_INVALID, "there is no tensor named '%.300s'", name);
        return status_report(&error, model->source->path);
    }
    *type = (fusel_tensor){.rank = FUSEL_UNKNOWN};
    if (!port.node->types || port.index >= port.node->output_count) return FUSEL_OK;
    const PartialType *known = port_type(port);
    type->dtype = known->dtype;
    type->rank = known->shape.rank;
    for (int axis = 0; axis < type->rank; axis++) type->shape[axis] = known->shape.dims[axis];
    return FUSEL_OK;
}
