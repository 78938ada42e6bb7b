/* The scheduler's pipeline. */
#include "schedule/schedule.h"

#include "schedule/axes.h"
#include "schedule/bundles.h"
#include "schedule/layout.h"
#include "schedule/live.h"
#include "schedule/loops.h"
#include "schedule/phases.h"
#include "schedule/places.h"
#include "schedule/products.h"
#include "schedule/simt.h"
#include "schedule/statistics.h"
#include "schedule/tiling.h"
#include "schedule/traffic.h"

typedef struct Scheduler {
    Context *cx;
    PassSet disabled;
    Schedule *schedule;
    int kernel, phase; /* of the next launch */
    int64_t live_capacity;
    int threads;
} Scheduler;

static bool schedule_nest(Scheduler *scheduler, Nest *nest, const Target *target);

/* A nest that reduces its outermost axis is left whole, for the verifier to refuse. */
static bool is_live(const Scheduler *scheduler, const Nest *nest) {
    for (int i = 0; scheduler->live_capacity && i < nest->steps.count; i++)
        if (nest->steps.items[i]->axes & AXIS(0)) return false;
    return scheduler->live_capacity && nest_is_live(nest);
}

static bool add_launch(Scheduler *scheduler, Program *program, LibraryCall *library) {
    Launch launch = {scheduler->kernel, scheduler->phase++, program, .library = library};
    return LIST_PUSH(scheduler->cx, scheduler->schedule->launches, launch);
}

static bool clone_steps(Context *cx, const Nest *nest, Nest *clone) {
    *clone = nest_like(nest);
    for (int i = 0; i < nest->steps.count; i++) {
        Step *step = nest_append(cx, clone, step_clone(cx, nest->steps.items[i]));
        if (!step) return false;
        for (int k = 0; k < step->operand_count; k++)
            step->operands[k] = clone->steps.items[step->operands[k]->index];
    }
    return true;
}

static bool retry_smaller(Scheduler *scheduler, Nest *nest, const Target *target) {
    if (target->tile_elements == 1 && target->row_elements == 0)
        return error_at(scheduler->cx->error, FUSEL_UNSUPPORTED,
                        nest->steps.items[nest->steps.count - 1]->origin,
                        "even the smallest tile of its kernel overflows the buffer of %s", target->name);
    Target smaller = *target;
    smaller.tile_elements = (target->tile_elements + 1) / 2;
    smaller.row_elements = target->row_elements / 2;
    return schedule_nest(scheduler, nest, &smaller);
}

/* Layouts add steps, so where they may not fit, they are tried on a copy of the nest. */
static bool schedule_phase(Scheduler *scheduler, Nest *nest, const Target *target, const Tiling *tiling) {
    Context *cx = scheduler->cx;
    Program *program = NEW(cx, Program);
    if (!program) return false;
    program->nest = *nest;
    program->tiling = *tiling;
    program->loop_rules = target->loop_rules;
    if (is_live(scheduler, nest)) set_live_scale(program, scheduler->live_capacity);
    if (!target->buffer_is_cache && !clone_steps(cx, nest, &program->nest)) return false;
    if (!tiling->simt.threads) choose_tasks(program, target);
    if (!assign_layouts(cx, target, scheduler->disabled, program)) return false;
    program->shortener = find_shortener(&program->nest);
    if (target->loop_rules && !group_loops(cx, program, target->loop_rules)) return false;
    place_values(program, target);
    if (!target->buffer_is_cache && program->buffer_bytes > target->buffer_bytes)
        return retry_smaller(scheduler, nest, target);

    Nest combine;
    int first_staged = scheduler->schedule->list.buffers.count;
    bool chunked = program->tiling.chunk_count > 1;
    if (chunked && !split_combine(cx, program, &scheduler->schedule->list, &combine)) return false;
    if (program->live.step) mark_staged_live(&program->nest, first_staged);
    if (target->loop_rules) plan_traffic(program, target);
    return add_launch(scheduler, program, NULL) && (!chunked || schedule_nest(scheduler, &combine, target));
}

static bool choose_tile_or_phases(Scheduler *scheduler, const Nest *nest, const Target *target, int64_t *tile,
                                  Nests *phases) {
    KernelList *list = &scheduler->schedule->list;
    AxisSet cut;
    if (!nest_has_product(nest))
        cut = choose_tile(nest, target, tile);
    else if (!choose_product_tile(nest, target, scheduler->threads, tile, &cut))
        return split_at_products(scheduler->cx, nest, list, phases);
    if (is_live(scheduler, nest)) cut |= AXIS(0);
    return split_statistics(scheduler->cx, nest, target, cut, list, phases) &&
           (phases->count || split_phases(scheduler->cx, nest, target, cut, list, phases));
}

/* Each phase is a smaller nest with a best tile of its own, so this recurses, a few levels at most. */
static bool schedule_nest(Scheduler *scheduler, Nest *nest, const Target *target) {
    order_axes(nest);
    if (pass_enabled(scheduler->disabled, PASS_MERGE_AXES)) merge_axes(nest, target->aligns_broadcasts);
    if (target->target_for) target = target->target_for(nest);
    Tiling tiling = {0};
    if (target->simt_threads && scheduler->schedule->list.kernels.items[scheduler->kernel]->update) {
        tiling = simt_tiling(nest, target);
        return schedule_phase(scheduler, nest, target, &tiling);
    }
    Nests phases = {0};
    int first_staged = scheduler->schedule->list.buffers.count;
    if (!choose_tile_or_phases(scheduler, nest, target, tiling.tile, &phases)) return false;
    for (int i = 0; i < phases.count && is_live(scheduler, nest); i++)
        mark_staged_live(&phases.items[i], first_staged);
    for (int i = 0; i < phases.count; i++)
        if (!schedule_nest(scheduler, &phases.items[i], target)) return false;
    return phases.count || schedule_phase(scheduler, nest, target, &tiling);
}

Schedule *schedule_graph(Graph *graph, const Target *target) {
    Context *cx = graph->cx;
    Schedule *schedule = NEW(cx, Schedule);
    if (!schedule || !fuse_graph(graph, &target->fusion, &schedule->list)) return NULL;
    schedule->target = target;
    schedule->live_capacity = graph->live_capacity;
    schedule->kernel_count = schedule->list.kernels.count;
    for (int i = 0; i < schedule->kernel_count; i++) {
        Kernel *kernel = schedule->list.kernels.items[i];
        Scheduler scheduler = {cx,
                               graph->disabled,
                               schedule,
                               .kernel = i,
                               .live_capacity = graph->live_capacity,
                               .threads = graph->threads};
        if (!(kernel->library ? add_launch(&scheduler, NULL, kernel->library)
                              : schedule_nest(&scheduler, &kernel->nest, target)))
            return NULL;
    }
    if (target->buffer_is_cache && !bundle_updates(cx, schedule)) return NULL;
    return place_buffers(cx, schedule) ? schedule : NULL;
}
