/* Loading a model, and asking about it. */
#include "runtime/model.h"

#include "base/memory.h"
#include "base/parallel_read.h"
#include "engines/weight_cache.h"
#include "import/import.h"
#include "import/signature.h"
#include "lower/lower.h"
#include "lower/sole_weights.h"
#include "runtime/restore.h"
#include "runtime/status.h"
#include "runtime/steady.h"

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

static bool add_signatures(fusel_model *model) {
    int count = model->source->signatures.count;
    fusel_model *copies = model->signatures = NEW_ARRAY(&model->cx, fusel_model, count);
    Model *sources = NEW_ARRAY(&model->cx, Model, count);
    for (int i = 0; copies && sources && i < count; i++) {
        sources[i] = *model->source;
        signature_adopt(&sources[i], model->source->signatures.items[i]);
        copies[i] = *model;
        copies[i].source = &sources[i];
        copies[i].is_copy = true;
    }
    return copies && sources;
}

static bool make_ready(fusel_model *model) {
    Model *source = model->source;
    const Signature *signature = signature_choose(source, model->options.signature, &model->error);
    /* A SavedModel is folded once its variables have values. */
    PassSet disabled = model->options.disabled | (source->saved ? 1U << PASS_FOLD : 0);
    if (!context_ok(&model->cx) || !model_check(source, disabled) || !add_variables(model)) return false;
    model->weights = weight_cache_new(&model->error);
    if (!model->weights || !model_restore(model) || (source->saved && !steady_begin(model))) return false;
    weight_cache_use_threads(model->weights, &model->options.threads);
    SoleWeights sole = {0};
    if (!model_find_sole_weights(source, weight_cache_keeper(model->weights), &sole) ||
        !weight_cache_adopt(model->weights, sole.items, sole.count, &model->error))
        return false;
    if (signature) signature_adopt(source, signature);
    return add_signatures(model);
}

fusel_status model_finish(fusel_model *model, const fusel_options *options, fusel_model **finished) {
    model->options = options ? *options : options_default();
    OWN_THREAD_STATE(model->options.interrupt);
    if (model->source && context_ok(&model->cx) && make_ready(model)) {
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
    Threads threads = options ? options->threads : options_default().threads;
    parallel_read_lend(threads.parallel_for ? NULL : &threads);
    loading->source = import_file(&loading->cx, path);
    parallel_read_lend(NULL);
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
    if (!model || model->is_copy) return;
    steady_free(model->steadiness);
    for (int i = 0; model->variables && i < model->source->variables.count; i++) {
        if (!model->variables[i].restored) variable_replace(&model->variables[i], &(Region){0}, false);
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
    return model && role == FUSEL_SIGNATURES ? model->source->signatures.count
                                             : ports_in_role(model, role).count;
}

const char *fusel_model_name(const fusel_model *model, fusel_role role, int index) {
    if (index < 0 || index >= fusel_model_count(model, role)) return NULL;
    return role == FUSEL_SIGNATURES ? model->source->signatures.items[index]->name
                                    : ports_in_role(model, role).items[index].name;
}

const fusel_declaration *fusel_model_declaration(const fusel_model *model, fusel_role role, int index) {
    if (!model || index < 0) return NULL;
    const Preface *preface = &model->source->preface;
    if (role == FUSEL_INPUTS && index < preface->inputs.count) return &preface->inputs.items[index];
    return role == FUSEL_OUTPUTS && index < preface->outputs.count ? &preface->outputs.items[index] : NULL;
}

const fusel_metadata *fusel_model_metadata(const fusel_model *model, int index) {
    bool exists = model && index >= 0 && index < model->source->preface.metadata.count;
    return exists ? &model->source->preface.metadata.items[index] : NULL;
}

const char *fusel_model_data_file(const fusel_model *model, int index) {
    bool exists = model && index >= 0 && index < model->source->preface.data_files.count;
    return exists ? model->source->preface.data_files.items[index] : NULL;
}

fusel_status fusel_model_check_files(const fusel_model *model) {
    if (!model) return NULL_ARGUMENT();
    Error error = {0};
    return files_check_unchanged(&model->cx, &error) ? FUSEL_OK : status_report(&error, NULL);
}

fusel_status fusel_model_signature(fusel_model *model, const char *name, fusel_model **signature) {
    if (signature) *signature = NULL;
    if (!model || !name || !signature) return NULL_ARGUMENT();
    Error error = {0};
    const Signature *chosen = signature_choose(model->source, *name ? name : "serving_default", &error);
    for (int i = 0; i < model->source->signatures.count; i++)
        if (model->source->signatures.items[i] == chosen) *signature = &model->signatures[i];
    return chosen ? FUSEL_OK : status_report(&error, model->source->path);
}

/* Adds what a signature declares to what the check has found. */
static void fill_in(PartialType *type, const PartialType *declared) {
    if (!type->dtype) type->dtype = declared->dtype;
    if (type->shape.rank == FUSEL_UNKNOWN) type->shape = declared->shape;
    for (int axis = 0; type->shape.rank == declared->shape.rank && axis < type->shape.rank; axis++)
        if (type->shape.dims[axis] == FUSEL_UNKNOWN) type->shape.dims[axis] = declared->shape.dims[axis];
}

fusel_status fusel_model_describe_as(const fusel_model *model, fusel_role role, const char *name,
                                     fusel_tensor *type) {
    if (!model || !name || !type) return NULL_ARGUMENT();
    Port port = model_find_as(model->source, role, name);
    if (!port.node) {
        Error error = {0};
        error_set(&error, FUSEL_INVALID, "there is no tensor named '%.300s'", name);
        return status_report(&error, model->source->path);
    }
    PartialType known = {.shape.rank = FUSEL_UNKNOWN};
    if (port.node->types && port.index < port.node->output_count) known = *port_type(port);
    const SignatureKey *key = signature_key(model->source, role, name);
    if (key) fill_in(&known, &key->type);
    if (known.is_sequence) known = (PartialType){FUSEL_SEQUENCE, .shape = {1, {FUSEL_UNKNOWN}}};
    *type = (fusel_tensor){.dtype = known.dtype, .rank = known.shape.rank};
    for (int axis = 0; axis < type->rank; axis++) type->shape[axis] = known.shape.dims[axis];
    return FUSEL_OK;
}

fusel_status fusel_model_describe(const fusel_model *model, const char *name, fusel_tensor *type) {
    bool is_input = model && name && signature_key(model->source, FUSEL_INPUTS, name);
    return fusel_model_describe_as(model, is_input ? FUSEL_INPUTS : FUSEL_OUTPUTS, name, type);
}
