/* The engines and devices of this build. */
#include "engines/cuda/cuda.h"
#include "engines/engine.h"
#include "engines/native/native.h"
#include "engines/sim/sim.h"
#include "engines/vm/vm.h"
#include "schedule/verify.h"

const Engine *const engines[] = {
    &vm_engine, &native_engine, &cuda_engine, &sim_ascend950_engine, &sim_ascend_a2_engine, NULL};

bool engine_prepare(const Engine *engine, Context *cx, Executable *executable, WeightCache *weights) {
    return verify_schedule(executable->schedule, cx->error) && engine->prepare(cx, executable, weights);
}

const Device *device_of(fusel_device kind) {
    switch (kind) {
    case FUSEL_HOST: return &cpu_device;
    case FUSEL_CUDA: return &cuda_device;
    }
    return NULL;
}
