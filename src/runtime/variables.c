/* Setting, reading and binding variables from outside a run. */
#include "base/lock.h"
#include "base/memory.h"
#include "lower/lower.h"
#include "runtime/booleans.h"
#include "runtime/model.h"
#include "runtime/status.h"
#include "runtime/steady.h"
#include "runtime/storage.h"

void variable_replace(Variable *variable, const Region *value, bool bound) {
    if (variable->restored)
        memory_release_pages(variable->value.start, (size_t)region_bytes(&variable->value));
    else if (!variable->bound)
        storage_free_region(&variable->value);
    variable->restored = false;
    variable->value = *value;
    variable->bound = bound;
}

typedef struct VariableAccess {
    const fusel_model *model;
    Variable *variable;
    const PartialType *declared;
    const fusel_options *options;
    Subject subject;
    const fusel_tensor *given;
    fusel_tensor *result;
    Error *error;
} VariableAccess;

static bool read_tensor(const VariableAccess *access, const fusel_tensor *tensor, DataNeed need,
                        Subject subject, Region *region) {
    return region_from_tensor(region, tensor, need, subject, access->error) &&
           region_check_reachable(region, access->options->engine->device, subject, access->error);
}

static bool read_given(const VariableAccess *access, DataNeed need, Region *value) {
    const PartialType *declared = access->declared;
    if (!read_tensor(access, access->given, need, access->subject, value)) return false;
    if ((!declared->dtype || declared->dtype == value->dtype) &&
        shapes_compatible(&declared->shape, &value->shape))
        return true;
    return subject_fail(access->subject, access->error, FUSEL_INVALID,
                        "is declared as %s %s, and cannot take %s %s", dtype_name(declared->dtype),
                        shape_text(&declared->shape).text, dtype_name(value->dtype),
                        shape_text(&value->shape).text);
}

static bool make_dense_copy(const VariableAccess *access, const Region *value, Location location,
                            Region *copy) {
    region_dense(copy, NULL, value->dtype, &value->shape);
    if (!storage_check_limit(region_bytes(copy), access->options->memory_limit, access->error) ||
        !storage_allocate_region(copy, location, access->error))
        return false;
    if (storage_transfer(copy, value, access->error)) return true;
    storage_free_region(copy);
    return false;
}

static void replace(const VariableAccess *access, const Region *value, bool bound) {
    steady_hold_to_replace(access->model, access->variable, bound || !value->start || !region_on_host(value));
    lock_take(&access->variable->lock);
    variable_replace(access->variable, value, bound);
    lock_give(&access->variable->lock);
    steady_leave(access->model);
}

static bool set(const VariableAccess *access) {
    Region value, copy;
    if (!read_given(access, DATA_REQUIRED, &value) || !make_dense_copy(access, &value, value.location, &copy))
        return false;
    booleans_mend_in_place(&copy);
    replace(access, &copy, false);
    return true;
}

static bool bind(const VariableAccess *access) {
    Region memory;
    if (!read_given(access, DATA_REQUIRED, &memory) ||
        !region_check_writable(&memory, access->subject, access->error))
        return false;
    replace(access, &memory, true);
    return true;
}

static bool assume(const VariableAccess *access) {
    Region type;
    if (!read_given(access, DATA_OPTIONAL, &type)) return false;
    type.start = NULL;
    replace(access, &type, false);
    return true;
}

static bool copy_out(const VariableAccess *access, const Region *value, const Region *output) {
    if (!regions_overlap(output, value)) return storage_transfer(output, value, access->error);
    Region snapshot;
    if (!make_dense_copy(access, value, (Location){0}, &snapshot)) return false;
    bool copied = storage_transfer(output, &snapshot, access->error);
    storage_free(snapshot.start);
    return copied;
}

static bool get_locked(const VariableAccess *access) {
    const Region *value = &access->variable->value;
    if (!value->dtype || (value->count && !value->start))
        return subject_fail(access->subject, access->error, FUSEL_INVALID, "has no value");
    Region output;
    Subject subject = {"the output for variable", access->subject.name};
    if (access->result->dtype)
        return read_tensor(access, access->result, DATA_REQUIRED, subject, &output) &&
               region_check_fits(&output, value->dtype, &value->shape, subject, access->error) &&
               region_check_writable(&output, subject, access->error) && copy_out(access, value, &output);
    if (!make_dense_copy(access, value, (Location){0}, &output)) return false;
    region_to_tensor(&output, access->result);
    return true;
}

static bool get(const VariableAccess *access) {
    steady_hold(access->model);
    lock_take(&access->variable->lock);
    bool done = get_locked(access);
    lock_give(&access->variable->lock);
    steady_leave(access->model);
    return done;
}

static fusel_status access_variable(fusel_model *model, const char *name, VariableAccess access,
                                    bool (*action)(const VariableAccess *)) {
    Error error = {0};
    Port port = model_find(model->source, name);
    int index = port.node ? model_variable_index(port.node) : -1;
    if (index < 0) {
        error_set(&error, FUSEL_INVALID, "there is no variable named '%.300s'", name);
        return status_report(&error, model->source->path);
    }
    access.variable = &model->variables[index];
    access.declared = port_type(model->source->variables.items[index].port);
    access.options = &model->options;
    access.subject = (Subject){"variable", name};
    access.error = &error;
    access.model = model;
    return action(&access) ? FUSEL_OK : status_report(&error, model->source->path);
}

fusel_status fusel_variable_set(fusel_model *model, const char *name, const fusel_tensor *value) {
    return model && name && value ? access_variable(model, name, (VariableAccess){.given = value}, set)
                                  : NULL_ARGUMENT();
}

fusel_status fusel_variable_get(fusel_model *model, const char *name, fusel_tensor *value) {
    return model && name && value ? access_variable(model, name, (VariableAccess){.result = value}, get)
                                  : NULL_ARGUMENT();
}

fusel_status fusel_variable_bind(fusel_model *model, const char *name, const fusel_tensor *memory) {
    return model && name && memory ? access_variable(model, name, (VariableAccess){.given = memory}, bind)
                                   : NULL_ARGUMENT();
}

fusel_status variable_assume(fusel_model *model, const char *name, const fusel_tensor *type) {
    return access_variable(model, name, (VariableAccess){.given = type}, assume);
}
