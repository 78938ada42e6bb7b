/* The engines of this build. */
#include "engines/cuda/cuda.h"
#include "engines/engine.h"
#include "engines/native/native.h"
#include "engines/sim/sim.h"

extern const Engine vm_engine;

const Engine *const engines[] = {
    &vm_engine, &native_engine, &cuda_engine, &sim_ascend950_engine, &sim_ascend_a2_engine, NULL};
