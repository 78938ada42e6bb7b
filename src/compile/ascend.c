/* The kernels of a plan as HIVM files, with a host program and a Makefile that check them on the chip. */
#include "compile/ascend.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "bind/program.h"
#include "codegen/ascend/hivm.h"

#define MAKEFILE_MARK "# Written by fusel compile"

/* The host program's memories are the slots, and then these. */
enum { WORKSPACE_MEMORY, CONSTANT_MEMORY, FAULT_MEMORY };

typedef struct Kit {
    Module *module;
    const Schedule *schedule;
    OutputFiles *files;
    Text launches, objects;
    LIST(Bytes) constants;
    int64_t constant_bytes;
    int64_t *constant_ends; /* by buffer; 0 until it has a place */
} Kit;

static const char *add_file(Kit *kit, const char *name, const void *data, size_t size) {
    Context *cx = kit->module->cx;
    const Bytes *bytes = context_copy(cx, &(Bytes){data, size}, 1, sizeof(Bytes));
    return bytes && LIST_PUSH(cx, *kit->files, (OutputFile){name, bytes, 1}) ? name : "";
}

static void add_text(Kit *kit, const char *name, const char *text) {
    if (text) add_file(kit, name, text, strlen(text));
}

static int64_t place_constant(Kit *kit, const Buffer *buffer) {
    static const char zeros[CACHE_LINE];
    Context *cx = kit->module->cx;
    int64_t size = buffer_size(buffer), padded = round_up(size, CACHE_LINE),
            *end = &kit->constant_ends[buffer->index];
    if (!*end && LIST_PUSH(cx, kit->constants, (Bytes){buffer->data, (size_t)size}) &&
        LIST_PUSH(cx, kit->constants, (Bytes){zeros, (size_t)(padded - size)}))
        *end = kit->constant_bytes += padded;
    return *end - padded;
}

static void write_arguments(Kit *kit, const HivmFunction *function) {
    Text *text = &kit->launches;
    int slots = kit->module->slot_count;
    text_print(text, "%d, (const ChipArgument[]){",
               function->buffers.count + function->faults + function->positions.count);
    for (int i = 0; i < function->buffers.count; i++) {
        const Buffer *buffer = function->buffers.items[i];
        bool is_constant = buffer->kind == BUFFER_CONSTANT;
        if (buffer->kind == BUFFER_SLOT)
            text_print(text, "{&memories[%d], 0}, ", buffer->slot);
        else
            text_print(text, "{&memories[%d], %" PRId64 "}, ",
                       slots + (is_constant ? CONSTANT_MEMORY : WORKSPACE_MEMORY),
                       is_constant ? place_constant(kit, buffer) : buffer->workspace_offset);
    }
    if (function->faults) text_print(text, "{&memories[%d], 0}, ", slots + FAULT_MEMORY);
    for (int i = 0; i < function->positions.count; i++)
        text_print(text, "{NULL, %d}, ", function->positions.items[i]);
    text_put(text, "}");
}

/* Each phase has a file of its own, since the vendor's compiler may crash on a second function. */
static bool add_launch(Kit *kit, const Launch *launch) {
    Module *module = kit->module;
    Emitter *e = &module->entry;
    const Target *target = kit->schedule->target;
    const char *name = emit_format(e, "%s_kernel%d", module->name, launch->kernel);
    if (launch->phase) name = emit_format(e, "%s_phase%d", name, launch->phase);
    HivmFunction function;
    if (!hivm_emit(module->cx, target, launch, name, &function)) return false;
    add_text(kit, emit_format(e, "%s.mlir", name), emit_format(e, HIVM_ALIASES "\n%s", function.text));
    text_print(&kit->objects, " %s.o", name);
    const Program *program = launch->program;
    const Simt *simt = &program->tiling.simt;
    text_print(&kit->launches, "    {\"%s\", \"%s.o\", %d, %" PRId64 ", ", name, name, program->tiling.cores,
               simt->threads ? target->buffer_bytes - simt->cache_bytes : 0);
    write_arguments(kit, &function);
    text_put(&kit->launches, function.faults ? ",\n     (const char *const[]){" : ", NULL},\n");
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (step->faults)
            text_print(&kit->launches, "[%d] = %s, ", i,
                       refusal_literal(module, step->origin, prim_fault_text(step->prim, step->origin)));
    }
    if (function.faults) text_put(&kit->launches, "}},\n");
    return true;
}

static const char *sample_literal(Kit *kit, const Parameter *parameter, const char *suffix,
                                  const void *data) {
    Emitter *e = &kit->module->entry;
    const Tensor *type = &parameter->type;
    const char *name =
        emit_format(e, SAMPLES_FOLDER "/%s_%s%s.bin", kit->module->name, parameter->name, suffix);
    return emit_format(
        e, "\"%s\"",
        add_file(kit, name, data, (size_t)(shape_count(&type->shape) * dtype_size(type->dtype))));
}

static void write_slot(Kit *kit, Text *text, const Parameter *parameter, const void *expected) {
    DType dtype = parameter->type.dtype;
    if (!parameter->name) {
        text_put(text, "    {.description = \"not used\"},\n");
        return;
    }
    bool is_float = dtype == FUSEL_FLOAT16 || dtype == FUSEL_BFLOAT16 || dtype == FUSEL_FLOAT32;
    text_print(text, "    {\"%s '", parameter->name);
    emit_inert(text, parameter->source_name);
    text_print(text, "', %s%s\", %" PRId64 ", %d, ", dtype_name(dtype),
               shape_text(&parameter->type.shape).text, shape_count(&parameter->type.shape),
               dtype_size(dtype));
    text_print(text, "%s, ",
               parameter->given ? sample_literal(kit, parameter, "", parameter->type.data) : "NULL");
    text_print(text, "%s, AS_%s, NULL, NULL},\n",
               parameter->written ? sample_literal(kit, parameter, "_expected", expected) : "NULL",
               is_float ? emit_dtype_id(dtype) : "BITS");
}

static void write_memories(Kit *kit, Text *text, const void *const *expected) {
    Module *module = kit->module;
    const char *weights = emit_format(&module->entry, "%s" WEIGHTS_SUFFIX, module->name);
    text_put(text, "static ChipMemory memories[] = {\n");
    for (int slot = 0; slot < module->slot_count; slot++)
        write_slot(kit, text, &module->parameters[slot], expected[slot]);
    text_print(text, "    {\"the workspace\", %" PRId64 ", 1, .first = NULL},\n",
               kit->schedule->workspace_bytes);
    text_print(text, "    {\"the constants\", %" PRId64 ", 1, .first = %s},\n", kit->constant_bytes,
               kit->constant_bytes ? emit_format(&module->entry, "\"%s\"", weights) : "NULL");
    text_put(text, "    {\"the fault\", 1, 4, .first = NULL},\n    {0},\n};\n\n");
    if (kit->constant_bytes)
        (void)LIST_PUSH(module->cx, *kit->files,
                        (OutputFile){weights, kit->constants.items, kit->constants.count});
}

/* The chip rounds, and orders a sum, in its own way. That may show in the last places of the narrowest float
 * that is computed. */
static double tolerance_of(const Schedule *schedule) {
    static const double by_dtype[DTYPE_COUNT] = {
        [FUSEL_FLOAT32] = 1e-4, [FUSEL_FLOAT16] = 2e-3, [FUSEL_BFLOAT16] = 2e-2};
    double tolerance = 0;
    for (int i = 0; i < schedule->launches.count; i++) {
        const Nest *nest = &schedule->launches.items[i].program->nest;
        for (int k = 0; k < nest->steps.count; k++) {
            const Step *step = nest->steps.items[k];
            if (step->kind == STEP_REDUCE || (step->kind == STEP_COMPUTE && step->prim != PRIM_SELECT))
                tolerance = MAX(tolerance, by_dtype[step->dtype]);
        }
    }
    return tolerance;
}

/* Bind reads the host's copies of the inputs. */
static bool write_bind(Module *module) {
    const Bind *bind = module->graph->bind;
    for (int i = 0; i < bind->steps.count; i++)
        if (bind->steps.items[i].kind == BIND_EVALUATE)
            return error_at(
                module->cx->error, FUSEL_UNSUPPORTED, bind->steps.items[i].origin,
                "a shape or a position depends on more than the host program of an Ascend chip computes");
    for (int i = 0; i < bind->slots_read.count; i++) {
        int slot = bind->slots_read.items[i];
        const Parameter *parameter = &module->parameters[slot];
        emit_line(&module->entry, "const %s *%s = memories[%d].on_host;",
                  dtype_info[parameter->type.dtype].c_type, parameter->name, slot);
    }
    write_checks(module);
    for (int i = 0; i < bind->positions.count; i++)
        emit_line(&module->entry, "positions[%d] = position%d;", i, i);
    emit_line(&module->entry, "return NULL;");
    return true;
}

static void add_host(Kit *kit, const void *const *expected) {
    Module *module = kit->module;
    const char *bind = emitter_finish(&module->entry);
    Text *text = &module->support.text;
    write_memories(kit, text, expected);
    text_print(text,
               "static int64_t positions[%d];\n\nstatic const char *bind_inputs(void) %s\n"
               "static const ChipLaunch launches[] = {\n%s    {0},\n};\n\n"
               "/* Its one argument, if any, is the number of the device. */\n"
               "int main(int argc, char **argv) {\n"
               "    const ChipPlan plan = {memories, &memories[%d], launches, positions, bind_inputs, %g};\n"
               "    return check_plan(&plan, argc > 1 ? atoi(argv[1]) : 0);\n}\n",
               module->graph->bind->positions.count + 1, bind ? bind : "",
               kit->launches.data ? kit->launches.data : "", module->slot_count + FAULT_MEMORY,
               tolerance_of(kit->schedule));
    add_text(kit, emit_format(&module->entry, "%s_host.c", module->name), text->data);
}

static const char makefile_rules[] =
    ".PHONY: all check clean\n"
    "all: $(HOST) $(KERNELS)\n\n"
    "check: all\n"
    "\t./$(HOST) $(DEVICE)\n\n"
    "clean:\n"
    "\trm -f $(HOST) $(KERNELS)\n\n"
    "$(KERNELS): %.o: %.mlir\n"
    "\t$(BISHENGIR) $< --target=$(CHIP) --enable-auto-multi-buffer=true -o $@\n\n"
    "$(HOST): $(HOST).c\n"
    "\t$(CC) $(CFLAGS) -ffp-contract=off -I$(ASCEND_HOME_PATH)/include $< -o $@ \\\n"
    "\t\t-L$(ASCEND_HOME_PATH)/lib64 -Wl,-rpath,$(ASCEND_HOME_PATH)/lib64 -lascendcl -lm\n";

static void add_makefile(Kit *kit) {
    const Target *target = kit->schedule->target;
    Text text = {.cx = kit->module->cx};
    text_put(&text,
             MAKEFILE_MARK ". On a machine with the chip, run CANN's set_env.sh and then `make check`.\n");
    if (is_ascend950(target))
        text_put(
            &text,
            "# With AscendNPU IR 1.2.0, a kernel with vector statements may fail to link for the 950.\n");
    text_put(&text, "ASCEND_HOME_PATH ?= /usr/local/Ascend/cann\nDEVICE ?= 0\n");
    text_print(&text, "BISHENGIR ?= bishengir-compile%s\nCHIP ?= %s\n", is_ascend950(target) ? "-a5" : "",
               hivm_chip_name(target));
    text_print(&text, "HOST := %s_host\nKERNELS :=%s\n\n%s", kit->module->name,
               kit->objects.data ? kit->objects.data : "", makefile_rules);
    add_text(kit, "Makefile", text.data);
}

bool list_ascend_files(Module *module, const Plan *plan, OutputFiles *files) {
    Context *cx = module->cx;
    const Schedule *schedule = plan->schedule;
    Kit kit = {module,
               schedule,
               files,
               .launches = {.cx = cx},
               .objects = {.cx = cx},
               .constant_ends = NEW_ARRAY(cx, int64_t, schedule->list.buffers.count)};
    module->graph = plan->graph;
    for (int i = 0; i < schedule->launches.count; i++)
        if (!kit.constant_ends || !add_launch(&kit, &schedule->launches.items[i])) return false;
    paste(&module->support, "codegen/ascend/host.h");
    const void **expected = write_bind(module) ? make_samples(module, plan) : NULL;
    if (!expected) return false;
    add_host(&kit, expected);
    add_makefile(&kit);
    return context_ok(cx);
}

bool spare_makefile(Context *cx, const char *folder) {
    const char *path = context_format(cx, "%s/Makefile", folder);
    if (!path || access(path, F_OK) != 0) return path != NULL;
    Context reader = {.error = cx->error};
    File file;
    bool is_ours = file_read(&reader, path, &file) && bytes_start_with(file.bytes, MAKEFILE_MARK);
    context_release(&reader);
    return is_ours || error_set(cx->error, FUSEL_MISUSE,
                                "%s was not written by fusel: choose another --output-dir", path);
}
