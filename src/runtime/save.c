/* Saving a model's variables as a checkpoint. */
#include <sys/stat.h>

#include "base/lock.h"
#include "base/thread_state.h"
#include "import/tensorflow/saved_model.h"
#include "ops/text/table.h"
#include "runtime/status.h"
#include "runtime/steady.h"

static bool take_value(Context *cx, const fusel_model *model, int index, Tensor *tensor) {
    Region value = model->variables[index].value;
    if (!value.dtype || (value.count && !value.start))
        return subject_fail((Subject){"variable", model->source->variables.items[index].name}, cx->error,
                            FUSEL_INVALID, "has no value");
    *tensor = (Tensor){value.dtype, value.shape, value.start};
    if (value.dense && region_on_host(&value)) return true;
    Region copy;
    tensor->data = context_alloc(cx, (size_t)value.count, (size_t)dtype_size(value.dtype));
    region_dense(&copy, (void *)tensor->data, value.dtype, &value.shape);
    return tensor->data && storage_transfer(&copy, &value, cx->error);
}

static bool has_checkpoint(const fusel_model *model) {
    return model->source->saved && model->source->saved->checkpoint;
}

/* What a checkpoint has beside variables of numbers. */
static bool take_tables_and_strings(Context *cx, const SavedModel *saved, StoredTensor *tensors, int *count) {
    for (int i = 0; i < saved->tables.count; i++) {
        const StoredTable *table = &saved->tables.items[i];
        if (!table->node->prepared) continue;
        StoredTensor *parts = &tensors[*count];
        for (int k = 0; k < 2; k++)
            tensors[(*count)++].stored =
                context_copy(cx, &(StoredAs){.name = table->names[k]}, 1, sizeof(StoredAs));
        if (!table_export(cx, (Table *)table->node->prepared, &parts[0].value, &parts[1].value)) return false;
    }
    for (int i = 0; i < saved->strings.count; i++) {
        const StoredVariable *strings = &saved->strings.items[i];
        if (strings->node->prepared)
            tensors[(*count)++] = (StoredTensor){&strings->stored, *(const Tensor *)strings->node->prepared};
    }
    return context_ok(cx);
}

/* Variables that came from a checkpoint go back to their places in it. Others are stored by their names. */
static bool write_variables(Context *cx, const fusel_model *model, const char *prefix) {
    const NamedPorts *variables = &model->source->variables;
    int count = has_checkpoint(model) ? model->stored.count : variables->count;
    const SavedModel *saved = has_checkpoint(model) ? model->source->saved : &(SavedModel){0};
    StoredTensor *tensors =
        NEW_ARRAY(cx, StoredTensor, count + 2 * saved->tables.count + saved->strings.count);
    for (int i = 0; tensors && i < count; i++) {
        const StoredVariable *stored = has_checkpoint(model) ? model->stored.items[i] : NULL;
        tensors[i].stored =
            stored ? &stored->stored
                   : context_copy(cx, &(StoredAs){.name = variables->items[i].name}, 1, sizeof(StoredAs));
        if (!take_value(cx, model, stored ? model_variable_index(stored->node) : i, &tensors[i].value))
            return false;
    }
    return context_ok(cx) && take_tables_and_strings(cx, saved, tensors, &count) &&
           checkpoint_write(cx, prefix, tensors, count, model->unread_entries);
}

static const char *choose_prefix(Context *cx, const fusel_model *model, const char *path) {
    const char *graph = saved_model_graph_path(cx, path);
    struct stat status;
    if (graph && has_checkpoint(model)) return saved_model_checkpoint(cx, graph);
    if (graph)
        error_set(cx->error, FUSEL_INVALID,
                  "%s is a SavedModel, but these variables did not come from one's checkpoint", path);
    else if (!*path || path[strlen(path) - 1] == '/' || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        error_set(cx->error, FUSEL_INVALID,
                  "'%s' is a folder but no SavedModel; give a prefix for the files, such as FOLDER/variables",
                  path);
    return context_ok(cx) ? path : NULL;
}

fusel_status fusel_model_save(fusel_model *model, const char *path) {
    if (!model || !path) return NULL_ARGUMENT();
    OWN_THREAD_STATE(NULL);
    Error error = {0};
    Context cx = {.error = &error};
    const char *prefix = choose_prefix(&cx, model, path);
    int count = model->source->variables.count;
    /* All locks are held, so that no run is saved half done. */
    steady_hold(model);
    for (int i = 0; i < count; i++) lock_take(&model->variables[i].lock);
    bool saved = prefix && write_variables(&cx, model, prefix);
    for (int i = 0; i < count; i++) lock_give(&model->variables[i].lock);
    steady_leave(model);
    context_release(&cx);
    return saved ? FUSEL_OK : status_report(&error, NULL);
}
