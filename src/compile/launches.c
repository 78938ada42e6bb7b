/* The kernels of a compiled model, and their calls. Kernels with the same body share one function. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/c/cpu.h"
#include "compile/module.h"
#include "schedule/verify.h"

const char *refusal_literal(Module *module, const Origin *origin, const char *cause) {
    Text text = {.cx = module->cx};
    text_put(&text, "\"node '");
    emit_inert(&text, origin->name);
    text_put(&text, "' (");
    emit_inert(&text, origin->op);
    text_print(&text, "): %s\"", cause);
    return text.data ? text.data : "";
}

const char *integer_literal(Module *module, int64_t value) {
    if (value == (int32_t)value) return emit_format(&module->entry, "%" PRId64, value);
    return emit_format(&module->entry, "(int64_t)0x%" PRIx64, (uint64_t)value);
}

const char *integer_list(Module *module, const int64_t *values, int count) {
    Text list = {.cx = module->cx};
    for (int i = 0; i < count; i++)
        text_print(&list, "%s%s", i ? ", " : "", integer_literal(module, values[i]));
    return list.data ? list.data : "0";
}

static const char *view_offset(Module *module, const View *view) {
    Emitter *e = &module->entry;
    const char *offset = integer_literal(module, view->offset);
    for (int i = 0; i < view->term_count; i++)
        offset = emit_sum(e, offset,
                          emit_product(e, emit_format(e, "position%d", view->terms[i].position),
                                       integer_literal(module, view->terms[i].scale)));
    return offset;
}

const char *address_expression(Module *module, const Address *address) {
    Emitter *e = &module->entry;
    const Buffer *buffer = address->buffer;
    const char *type = dtype_info[buffer->dtype].c_type, *start;
    if (buffer->kind == BUFFER_CONSTANT)
        start = emit_format(e, "(const %s *)%s", type, constant_name(module, buffer));
    else if (buffer->kind == BUFFER_WORKSPACE)
        start = emit_format(e, "(%s *)(buffers + %" PRId64 ")", type, buffer->workspace_offset);
    else
        start = buffer->slot < module->slot_count ? module->parameters[buffer->slot].name
                                                  : module->evaluated_name;
    return emit_sum(e, start, view_offset(module, &address->view));
}

/* Defines the function when its body is new. */
static const char *kernel_name(Module *module, const Program *program, const CpuKernel *kernel) {
    size_t length = strlen(kernel->body);
    char *name = map_get(&module->kernel_names, kernel->body, length);
    if (name) return name;
    name = context_format(module->lasting, "kernel_%d", (int)module->kernel_names.count);
    const char *body = context_string(module->lasting, kernel->body, length);
    if (!name || !body || !map_put(module->lasting, &module->kernel_names, body, length, name)) return "";
    cpu_paste_support(&module->support, kernel);
    paste(&module->support, "codegen/c/routine_code.h");
    text_put(&module->kernels,
             "/* Computes these nodes, and any others that are listed where it is called:\n");
    emit_origins(&module->kernels, program, "");
    text_print(&module->kernels, " */\n__attribute__((noinline)) %sstatic int %s(KERNEL_PARAMETERS) %s\n",
               kernel->attribute, name, kernel->body);
    return name;
}

static void write_pointers(Module *module, const KernelArguments *arguments) {
    Emitter *e = &module->entry;
    emit_open(e, "void *const pointers[] =");
    for (int i = 0; i < arguments->addressed.count; i++) {
        const Step *step = arguments->addressed.items[i];
        const char *value = step->kind == STEP_PRODUCT
                                ? emit_format(e, "(uintptr_t)%s", product_routine_name(module, step->dtype))
                            : step->address.buffer
                                ? address_expression(module, &step->address)
                                : emit_format(e, "(intptr_t)%s", view_offset(module, &step->address.view));
        emit_line(e, "(void *)(%s), /* %s */", value, emit_name(e, step));
    }
    emit_close_with(e, "};");
}

static void write_phase(Module *module, const Program *program) {
    Emitter *e = &module->entry;
    CpuKernel kernel;
    if (!cpu_emit(module->cx, program, &kernel)) return;
    module->scratch_bytes = MAX(module->scratch_bytes, kernel.scratch_bytes);
    stack_note_kernel(module, &kernel);
    emit_origins(&e->statements, program, "    ");
    emit_line(e, " */");
    emit_open(e, "%s", "");
    emit_line(e, "static const int64_t launch[] = {%s};",
              integer_list(module, kernel.arguments.launch.items, kernel.arguments.launch.count));
    write_pointers(module, &kernel.arguments);
    const char *call = emit_format(e, "%s(pointers, launch, scratch, 0, %" PRId64 ", &routines)",
                                   kernel_name(module, program, &kernel), program->tiling.task_count);
    const Nest *nest = &program->nest;
    bool faults = false;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (!step->faults) continue;
        if (!faults) emit_line(e, "const int fault = %s;", call);
        faults = true;
        emit_line(e, "if (fault == %d) return %s;", i,
                  refusal_literal(module, step->origin, prim_fault_text(step->prim, step->origin)));
    }
    if (!faults) emit_line(e, "%s;", call);
    emit_close(e, 1);
}

void write_schedule(Module *module, const Schedule *schedule) {
    Emitter *e = &module->entry;
    if (!verify_schedule(schedule, module->cx->error)) return;
    module->buffer_bytes = MAX(module->buffer_bytes, schedule->workspace_bytes);
    for (int i = 0; i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        if (launch->library) {
            write_library_call(module, launch->library, launch->kernel);
            continue;
        }
        emit_blank(e);
        emit_line(e, "/* Kernel %d of the plan, phase %d:", launch->kernel, launch->phase);
        write_phase(module, launch->program);
    }
}
