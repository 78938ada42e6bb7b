/* The engines and devices of this build. */
#include "engines/cuda/cuda.h"
#include "engines/engine.h"
#include "engines/native/native.h"
#include "engines/sim/sim.h"

extern const Engine vm_engine;

const Engine *const engines[] = {
    &vm_engine, &native_engine, &cuda_engine, &sim_ascend950_engine, &sim_ascend_a2_engine, NULL};

const Device *device_of(fusel_device kind) {
    switch (kind) {
    case FUSEL_HOST: return &cpu_device;
    case FUSEL_CUDA: return &cuda_device;
    }
    return NULL;
}
