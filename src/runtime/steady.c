#include "runtime/steady.h"

#include <string.h>

#include "base/lock.h"
#include "engines/weight_cache.h"
#include "import/signature.h"
#include "runtime/status.h"

struct Steadiness {
    pthread_rwlock_t lock; /* runs share it */
    fusel_model *model;    /* the one that was loaded, not one of its signatures */
    Context folded;
    bool stale;
    int64_t generation; /* counts the times that values were folded */
};

/* Folds the steady values, and forgets what was made from earlier ones. */
static bool settle(Steadiness *steadiness, Error *error) {
    fusel_model *model = steadiness->model;
    if (!steadiness->stale) return true;
    WeightCache *weights = weight_cache_new(error);
    if (!weights) return false;
    weight_cache_use_threads(weights, &model->options.threads);
    weight_cache_free(model->weights);
    model->weights = weights;
    for (int i = 0; model->signatures && i < model->source->signatures.count; i++)
        model->signatures[i].weights = weights;
    steadiness->generation++;
    context_release(&steadiness->folded);
    steadiness->folded = (Context){.error = error};
    Tensor *values = NEW_ARRAY(&steadiness->folded, Tensor, model->source->variables.count);
    for (int i = 0; values && i < model->source->variables.count; i++) {
        const Region *value = &model->variables[i].value;
        if (model->variables[i].steady) values[i] = (Tensor){value->dtype, value->shape, value->start};
    }
    steadiness->stale =
        !values || !model_fold_variables(&steadiness->folded, model->source, values, model->options.disabled);
    return !steadiness->stale;
}

/* False if the call would be refused even with no variable steady. */
static bool unsettle_written(Steadiness *steadiness, const Model *source, CallNames names, Error *error) {
    Context scratch = {.error = error};
    Model plain = *source;
    plain.unfolded = true;
    const Selection *selection = select_call(&scratch, &plain, names.feeds, names.fetches, names.targets);
    for (int i = 0; selection && i < selection->variables.count; i++) {
        Variable *variable = &steadiness->model->variables[selection->variables.items[i].index];
        if (!selection->variables.items[i].written || !variable->steady) continue;
        variable->steady = false;
        steadiness->stale = true;
    }
    context_release(&scratch);
    return selection != NULL;
}

bool steady_begin(fusel_model *model) {
    Steadiness *steadiness = model->steadiness = NEW(&model->cx, Steadiness);
    if (!steadiness) return false;
    /* Else a busy service would keep a replacement waiting for ever. */
    *steadiness = (Steadiness){PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, model, .stale = true};
    for (int i = 0; i < model->source->variables.count; i++) model->variables[i].steady = true;
    for (int i = 0; i < model->source->signatures.count; i++) {
        Model source = *model->source;
        signature_adopt(&source, source.signatures.items[i]);
        unsettle_written(steadiness, &source, (CallNames){0}, &model->error);
        if (model->error.status == FUSEL_NO_MEMORY) return false;
        error_clear(&model->error); /* a signature that cannot run writes nothing */
    }
    return settle(steadiness, &model->error);
}

void steady_free(Steadiness *steadiness) {
    if (!steadiness) return;
    context_release(&steadiness->folded);
    pthread_rwlock_destroy(&steadiness->lock);
}

void steady_hold(const fusel_model *model) {
    if (model->steadiness) rwlock_take_to_read(&model->steadiness->lock);
}

void steady_hold_to_replace(const fusel_model *model, Variable *variable, bool unsettled) {
    steady_hold(model);
    if (!variable->steady) return;
    steady_leave(model);
    rwlock_take_to_write(&model->steadiness->lock);
    model->steadiness->stale = true;
    if (unsettled) variable->steady = false;
}

void steady_leave(const fusel_model *model) {
    if (model->steadiness) rwlock_give(&model->steadiness->lock);
}

/* Calls */

/* NULL for NULL, and on failure. */
static const char *const *copy_names(Context *cx, const char *const *names) {
    size_t count = 0;
    if (!names) return NULL;
    while (names[count]) count++;
    const char **copy = NEW_ARRAY(cx, const char *, count + 1);
    for (size_t i = 0; copy && i < count; i++) copy[i] = context_string(cx, names[i], strlen(names[i]));
    return copy;
}

static fusel_call *new_current_call(fusel_model *model, CallNames names, Error *error) {
    fusel_call *call = call_new(model, names, error);
    if (!call) return NULL;
    Context *cx = &call->cx;
    cx->error = error;
    call->steady.generation = model->steadiness->generation;
    call->steady.names = (CallNames){copy_names(cx, names.feeds), copy_names(cx, names.fetches),
                                     copy_names(cx, names.targets)};
    cx->error = NULL;
    if (!error->status) return call;
    fusel_call_free(call);
    return NULL;
}

/* One that has no value yet is not folded, so a call can be selected that writes it. */
static bool writes_steady(const fusel_call *call) {
    for (int i = 0; i < call->selection->variables.count; i++) {
        const SelectedVariable *selected = &call->selection->variables.items[i];
        if (selected->written && call->model->variables[selected->index].steady) return true;
    }
    return false;
}

fusel_status steady_prepare(fusel_model *model, CallNames names, fusel_call **call) {
    Steadiness *steadiness = model->steadiness;
    Error error = {0};
    steady_hold(model);
    *call = steadiness->stale ? NULL : new_current_call(model, names, &error);
    if (*call && writes_steady(*call)) {
        fusel_call_free(*call);
        *call = NULL;
    }
    steady_leave(model);
    if (!*call && error.status != FUSEL_NO_MEMORY) {
        error_clear(&error);
        rwlock_take_to_write(&steadiness->lock);
        if (unsettle_written(steadiness, model->source, names, &error) && settle(steadiness, &error))
            *call = new_current_call(model, names, &error);
        steady_leave(model);
    }
    return *call ? FUSEL_OK : status_report(&error, model->source->path);
}

static fusel_call *latest_form(fusel_call *call) {
    return call->steady.successor ? call->steady.successor : call;
}

static bool is_current(const Steadiness *steadiness, fusel_call *call) {
    return !steadiness->stale && latest_form(call)->steady.generation == steadiness->generation;
}

static bool renew(Steadiness *steadiness, fusel_call *call, Error *error) {
    if (!settle(steadiness, error)) return false;
    if (is_current(steadiness, call)) return true;
    fusel_call *successor = new_current_call(call->model, call->steady.names, error);
    if (!successor) return false;
    fusel_call_free(call->steady.successor);
    call_forget_runs(call);
    call->steady.successor = successor;
    return true;
}

fusel_status steady_enter(fusel_call **call) {
    const fusel_model *model = (*call)->model;
    Steadiness *steadiness = model->steadiness;
    if (!steadiness) return FUSEL_OK;
    steady_hold(model);
    if (!is_current(steadiness, *call)) {
        /* This run keeps the lock to itself, so that it gets done however often values are replaced. */
        steady_leave(model);
        rwlock_take_to_write(&steadiness->lock);
        Error error = {0};
        if (!renew(steadiness, *call, &error)) {
            steady_leave(model);
            return status_report(&error, model->source->path);
        }
    }
    *call = latest_form(*call);
    return FUSEL_OK;
}
