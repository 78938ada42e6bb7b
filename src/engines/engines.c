/* The engines of this build. */
#include "engines/engine.h"
#include "engines/native/native.h"

extern const Engine vm_engine;

const Engine *const engines[] = {&vm_engine, &native_engine, NULL};
