/* From a call to files: the plan, the parameters, and the build. */
#include "compile/compile.h"

#include <string.h>

#include "base/numbers.h"
#include "base/thread_state.h"
#include "codegen/cache/disk_cache.h"
#include "compile/ascend.h"
#include "compile/procedure.h"
#include "compile/ranges.h"
#include "engines/native/compiler.h"
#include "engines/native/native.h"
#include "engines/weight_cache.h"
#include "targets/targets.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_NAME = 64 };

static bool check_name(Context *cx, const char *name) {
    size_t length = strspn(name, LETTERS "0123456789_");
    if (strspn(name, LETTERS) && !name[length] && length <= LONGEST_NAME) return true;
    return error_set(cx->error, FUSEL_MISUSE,
                     "the name '%s' must be a letter followed by letters, digits and '_', %d at most", name,
                     LONGEST_NAME);
}

/* Slots that hold nothing and get nothing are left out. */
static void describe_slot(Module *module, const Arguments *arguments, const fusel_tensor *inputs,
                          const Node *result, int slot) {
    SlotNumbers first = arguments->first;
    Parameter *parameter = &module->parameters[slot];
    *parameter = (Parameter){.source_name = slot_subject(arguments, slot).name,
                             .remark = "",
                             .written = result != NULL,
                             .given = slot < first.outputs};
    const char *role = "input";
    int number = slot;
    if (slot < first.variables) {
        parameter->type = tensor_from_public(&inputs[slot]);
    } else if (slot < first.outputs) {
        const Region *value = &slot_variable(arguments, slot)->value;
        parameter->type = (Tensor){value->dtype, value->shape, value->start};
        role = "variable", number -= first.variables;
    } else {
        if (result) parameter->type = (Tensor){result->dtype, result->shape, NULL};
        role = slot < first.replacements ? "output" : "assigned";
        number -= slot < first.replacements ? first.outputs : first.replacements;
    }
    if (result && slot < first.outputs) parameter->remark = ", updated in place";
    if (slot >= first.replacements) parameter->remark = ", the variable's new value";
    if (parameter->type.dtype) parameter->name = emit_format(&module->entry, "%s%d", role, number);
}

bool write_plan(Module *module, const fusel_model *model, const Plan *plan) {
    if (!plan->schedule->target->loop_rules)
        return error_set(module->cx->error, FUSEL_UNSUPPORTED,
                         "a compiled model runs on the CPU or an Ascend chip, not on the engine %s",
                         model->options.engine->name);
    module->graph = plan->graph;
    const Schedule *schedule = schedule_graph(plan->graph, target_cpu());
    if (!schedule || !weight_cache_pack(plan->graph->cx, model->weights, schedule)) return false;
    write_checks(module);
    write_schedule(module, schedule);
    return context_ok(module->cx);
}

static Module empty_module(Context *cx, const char *name, const char *flags) {
    return (Module){
        cx, cx, .name = name, .flags = flags, .support = {.text = {.cx = cx}}, .kernels = {.cx = cx}};
}

/* `plan` is NULL for a call with a procedure, whose results are described later. */
static bool start_module(Module *module, fusel_call *call, const fusel_tensor *inputs, const Plan *plan) {
    Context *cx = module->cx;
    Arguments arguments = {call->model, call->selection, .first = slot_numbers(call->selection)};
    if (!module->ranges) *module = empty_module(cx, module->name, module->flags);
    module->slot_count = arguments.first.count;
    module->parameters = NEW_ARRAY(cx, Parameter, arguments.first.count + call->selection->fetches.count);
    module->entry = emitter_start(cx, NULL);
    module->evaluated_bytes = 0;
    for (int slot = 0; module->parameters && slot < module->slot_count; slot++)
        describe_slot(module, &arguments, inputs, plan ? plan->results[slot] : NULL, slot);
    return module->parameters != NULL;
}

static const Plan *start_with_plan(Module *module, fusel_call *call, const fusel_tensor *inputs) {
    Plan *plan = NEW(module->cx, Plan);
    fusel_status status = plan ? call_plan(call, inputs, plan) : FUSEL_NO_MEMORY;
    if (status) error_set(module->cx->error, status, "%s", fusel_error());
    return !status && plan_keep_in(module->cx, plan) && start_module(module, call, inputs, plan) ? plan
                                                                                                 : NULL;
}

static bool write_one_plan(Module *module, fusel_call *call, const fusel_tensor *inputs) {
    const Plan *plan = start_with_plan(module, call, inputs);
    return plan && write_plan(module, call->model, plan);
}

/* Where branches disagree in their shapes, the one that the given inputs choose may still make one plan. */
bool write_module(Module *module, fusel_call *call, const fusel_tensor *inputs) {
    Error *error = module->cx->error;
    const Procedure *procedure;
    if (cut_call(module->cx, call->selection, CUT_TO_COMPILE, &procedure) && !procedure)
        return write_one_plan(module, call, inputs);
    if (procedure && start_module(module, call, inputs, NULL) &&
        write_procedure(module, call, procedure, inputs))
        return true;
    if (call->procedure || error->status == FUSEL_NO_MEMORY) return false;
    Error first = *error;
    error_clear(error);
    if (write_one_plan(module, call, inputs)) return true;
    *error = first;
    return false;
}

static bool write_products(Context *cx, const char *folder, const OutputFile *products, int count) {
    PendingFile **pending = NEW_ARRAY(cx, PendingFile *, count);
    for (int i = 0; pending && i < count; i++) {
        const char *path = context_format(cx, "%s/%s", folder, products[i].name);
        if (!path || !(pending[i] = file_prepare(cx, path, products[i].parts, products[i].part_count)))
            return false;
    }
    for (int i = 0; pending && i < count; i++)
        if (!file_commit(cx, pending[i])) return false;
    return pending != NULL;
}

static bool spare_inputs(Context *cx, const fusel_model *model, const char *folder,
                         const OutputFile *products, int count) {
    for (int i = 0; i < count; i++) {
        const char *path = context_format(cx, "%s/%s", folder, products[i].name);
        if (!path || !file_check_not_read(cx, path, cx->error) ||
            !file_check_not_read(&model->cx, path, cx->error))
            return false;
    }
    return true;
}

/* It is done elsewhere, so that the folder gets nothing unless it succeeds. The source is the first file. */
static bool build_library(Module *module, const OutputFile *files, int count, const char *name,
                          File *library) {
    Context *cx = module->cx;
    Compiler compiler;
    const char *work = compiler_find(cx, &compiler) ? temporary_work_folder(cx) : NULL;
    const char *arguments =
        emit_format(&module->entry, "%s %s " MODULE_LIBRARIES, module->flags, files->name);
    return work && context_ok(cx) && write_products(cx, work, files, count) &&
           compiler_run(cx, &compiler, work, arguments, name) &&
           file_read(cx, emit_format(&module->entry, "%s/%s", work, name), library);
}

static bool deliver(Module *module, const fusel_model *model, Delivery delivery) {
    Context *cx = module->cx;
    Emitter *e = &module->entry;
    const char *source = module_source(module), *header = source ? module_header(module) : NULL;
    if (!header) return false;
    OutputFile files[4] = {
        {emit_format(e, "%s.c", module->name), &(Bytes){source, strlen(source)}, 1},
        {emit_format(e, "%s.h", module->name), &(Bytes){header, strlen(header)}, 1},
        {emit_format(e, "%s.c" WEIGHTS_SUFFIX, module->name), module->weights.items, module->weights.count},
    };
    int count = module->weights.count ? 3 : 2;
    File library;
    if (!delivery.source_only) {
        files[count] = (OutputFile){emit_format(e, "lib%s.so", module->name), &library.bytes, 1};
        if (!build_library(module, files, count, files[count].name, &library)) return false;
        count++;
    }
    return context_ok(cx) && file_make_folder(cx, delivery.folder) &&
           spare_inputs(cx, model, delivery.folder, files, count) &&
           write_products(cx, delivery.folder, files, count);
}

/* The first node of a procedure that is not in a segment, if it has one. */
static bool refuse_segments(Context *cx, const Procedure *procedure) {
    static const char cause[] =
        "a model for an Ascend chip must be one plan, with no loop, branch, host operator or size that "
        "depends on data";
    for (int i = 0; i < procedure->main.actions.count; i++) {
        const ModelNode *node = procedure->main.actions.items[i].node;
        if (node) return error_at(cx->error, FUSEL_UNSUPPORTED, &node->origin, "%s", cause);
    }
    return error_set(cx->error, FUSEL_UNSUPPORTED, "%s", cause);
}

static bool compile_for_ascend(Context *cx, fusel_call *call, const fusel_tensor *inputs, Delivery delivery) {
    if (call->procedure) return refuse_segments(cx, call->procedure);
    Module module = empty_module(cx, delivery.name, "");
    OutputFiles files = {0};
    const Plan *plan = start_with_plan(&module, call, inputs);
    const char *samples = context_format(cx, "%s/" SAMPLES_FOLDER, delivery.folder);
    return plan && samples && list_ascend_files(&module, plan, &files) &&
           spare_makefile(cx, delivery.folder) &&
           spare_inputs(cx, call->model, delivery.folder, files.items, files.count) &&
           file_make_folder(cx, samples) && write_products(cx, delivery.folder, files.items, files.count);
}

bool compile_call(Context *cx, fusel_call *call, const fusel_tensor *inputs, ExtentRanges ranges,
                  Delivery delivery) {
    Isa isa;
    if (!check_name(cx, delivery.name) || !isa_choose(&isa, cx->error)) return false;
    OWN_THREAD_STATE(interrupt_flag());
    if (call->model->options.engine->target()->chip_rules)
        return ranges.count ? error_set(cx->error, FUSEL_UNSUPPORTED,
                                        "a model for an Ascend chip takes no range of sizes")
                            : compile_for_ascend(cx, call, inputs, delivery);
    const char *isa_flags = delivery.source_only ? "" : native_isa_flags(isa);
    Module module = empty_module(
        cx, delivery.name, context_format(cx, "-O2 %s%s-fPIC -shared", isa_flags, *isa_flags ? " " : ""));
    return module.flags &&
           (ranges.count ? write_ranges(&module, call, inputs, ranges)
                         : write_module(&module, call, inputs)) &&
           deliver(&module, call->model, delivery);
}
