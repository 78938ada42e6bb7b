#include "runtime/restore.h"

#include "base/machine.h"
#include "base/memory.h"
#include "import/tensorflow/links.h"
#include "import/tensorflow/saved_model.h"
#include "lower/driver.h"
#include "ops/text/table.h"
#include "runtime/storage.h"

static bool refuse_stored(fusel_model *model, const StoredVariable *source, const Tensor *type) {
    const PartialType *declared = &source->node->types[0];
    return error_at(&model->error, FUSEL_INVALID, &source->node->origin,
                    "is declared as %s %s, but '%.300s' in the checkpoint is %s %s",
                    dtype_name(declared->dtype), shape_text(&declared->shape).text, source->stored.name,
                    dtype_name(type->dtype), shape_text(&type->shape).text);
}

/* One of a type that fusel lacks gets none, and stays without a value. Only the calls that need it mind. */
static bool describe_variable(fusel_model *model, Checkpoint *checkpoint, const StoredVariable *source,
                              Tensor *type) {
    if (model_variable_index(source->node) < 0 || !dtype_is(source->node->types[0].dtype, KIND_ANY))
        return true;
    const PartialType *declared = &source->node->types[0];
    if (!checkpoint_describe(checkpoint, &source->stored, type)) return false;
    return (type->dtype == declared->dtype && shapes_compatible(&declared->shape, &type->shape)) ||
           refuse_stored(model, source, type);
}

static int64_t room_for(const Tensor *type) {
    return round_up(shape_count(&type->shape) * dtype_size(type->dtype), CACHE_LINE);
}

/* They share one block, so that many small tables lie in huge pages too. */
static bool restore_variables(Context *scratch, fusel_model *model, Checkpoint *checkpoint) {
    const SavedModel *saved = model->source->saved;
    Tensor *types = NEW_ARRAY(scratch, Tensor, saved->variables.count);
    int64_t bytes = 0, limit = machine_memory();
    for (int i = 0; types && i < saved->variables.count; i++)
        if (!describe_variable(model, checkpoint, &saved->variables.items[i], &types[i]) ||
            !storage_check_limit(bytes += room_for(&types[i]), limit, &model->error))
            return false;
    char *memory = types ? storage_allocate(bytes, &model->error) : NULL;
    if (!memory || !context_defer(&model->cx, storage_free, memory)) return false;
    for (int i = 0; i < saved->variables.count; memory += room_for(&types[i++])) {
        const StoredVariable *source = &saved->variables.items[i];
        if (!types[i].dtype) continue;
        if (!checkpoint_read(checkpoint, &source->stored, &types[i], memory) ||
            !LIST_PUSH(&model->cx, model->stored, source))
            return false;
        Variable *variable = &model->variables[model_variable_index(source->node)];
        region_dense(&variable->value, memory, types[i].dtype, &types[i].shape);
        variable->restored = variable->stored = true;
    }
    return true;
}

/* One that fusel does not support is held against the calls that need it. */
static bool restore_table(fusel_model *model, Checkpoint *checkpoint, const StoredTable *stored) {
    Tensor keys, values;
    return !stored->node->prepared || (checkpoint_load(checkpoint, stored->names[0], &keys) &&
                                       checkpoint_load(checkpoint, stored->names[1], &values) &&
                                       table_fill((Table *)stored->node->prepared, &keys, &values,
                                                  &stored->node->origin, &model->error));
}

static bool restore_strings(Context *scratch, fusel_model *model, Checkpoint *checkpoint,
                            const StoredVariable *source) {
    Tensor stored, *kept = (Tensor *)source->node->prepared;
    if (!kept) return true;
    if (!checkpoint_load(checkpoint, source->stored.name, &stored)) return false;
    if (stored.dtype != FUSEL_STRING || !shapes_compatible(&source->node->types[0].shape, &stored.shape))
        return refuse_stored(model, source, &stored);
    int64_t count = shape_count(&stored.shape);
    const Bytes *strings = strings_from_handles(scratch, stored.data, count);
    *kept = (Tensor){FUSEL_STRING, stored.shape, strings ? strings_copy(&model->cx, strings, count) : NULL};
    return kept->data != NULL;
}

static bool read_checkpoint(Context *scratch, fusel_model *model) {
    const SavedModel *saved = model->source->saved;
    Checkpoint *checkpoint = checkpoint_open(scratch, saved->checkpoint);
    if (!checkpoint || !restore_variables(scratch, model, checkpoint)) return false;
    for (int i = 0; i < saved->tables.count; i++)
        if (!restore_table(model, checkpoint, &saved->tables.items[i])) return false;
    for (int i = 0; i < saved->strings.count; i++)
        if (!restore_strings(scratch, model, checkpoint, &saved->strings.items[i])) return false;
    return checkpoint_keep_unread(checkpoint, &model->cx, &model->unread_entries);
}

static fusel_status run_targets(fusel_model *model, const char *const *targets) {
    static const char *const none[] = {NULL};
    fusel_call *call = NULL;
    fusel_status status = fusel_prepare(model, none, none, targets, &call);
    if (!status) status = fusel_run(call, NULL, NULL, NULL);
    fusel_call_free(call);
    return status;
}

/* An initialiser may hold steps that fusel cannot run and that no signature needs. What such a step would set
 * is left without a value. So is the table of a step that nobody has asked for, whatever stops it. */
static fusel_status run_each(fusel_model *model, ModelNode *const *steps, int count, bool asked_for) {
    for (int i = 0; i < count; i++) {
        fusel_status status = run_targets(model, (const char *[]){steps[i]->origin.name, NULL});
        if (status && status != FUSEL_UNSUPPORTED && (asked_for || status != FUSEL_INVALID)) return status;
        const ModelNode *target = tf_origin_of(steps[i], 0).node;
        int index = target ? model_variable_index(target) : -1;
        if (status && index >= 0) variable_replace(&model->variables[index], &(Region){0}, false);
    }
    return FUSEL_OK;
}

/* Runs the steps of the initialiser that set variables or tables. With none, runs all that fill tables. */
static bool initialise(Context *scratch, fusel_model *model, ModelNode *initialiser) {
    const Model *source = model->source;
    bool *needed = NEW_ARRAY(scratch, bool, source->nodes.count);
    ModelNode **steps = NEW_ARRAY(scratch, ModelNode *, source->nodes.count);
    const char **names = NEW_ARRAY(scratch, const char *, source->nodes.count + 1);
    if (!context_ok(scratch)) return false;
    if (initialiser) model_mark_needed(initialiser, needed, steps);
    int count = 0;
    for (int i = 0; i < source->nodes.count; i++) {
        ModelNode *node = source->nodes.items[i];
        bool fills = node_has_flag(node, OP_FILLS_TABLE),
             writes = node->op && (node->op->writes || node->op->flags & OP_CHANGES_TABLE);
        if (node->within || (initialiser ? !needed[i] || !(fills || writes) : !fills)) continue;
        steps[count] = node;
        names[count++] = node->origin.name;
    }
    fusel_status status = count ? run_targets(model, names) : FUSEL_OK;
    if (status == FUSEL_UNSUPPORTED || status == FUSEL_INVALID)
        status = run_each(model, steps, count, initialiser != NULL);
    /* The path is put before the message once more. */
    return !status ||
           error_set(&model->error, status, "%s",
                     fusel_error() + (source->path && strstr(fusel_error(), source->path) == fusel_error()
                                          ? strlen(source->path) + 2
                                          : 0));
}

bool model_restore(fusel_model *model) {
    const SavedModel *saved = model->source->saved;
    Context scratch = {.error = &model->error};
    bool ok = model->source->dialect == DIALECT_ONNX ||
              ((!saved || !saved->checkpoint || read_checkpoint(&scratch, model)) &&
               initialise(&scratch, model, saved ? saved->initialiser : NULL));
    context_release(&scratch);
    return ok;
}
