/* The engines of this build. */
#include "engines/engine.h"

extern const Engine vm_engine;

const Engine *const engines[] = {&vm_engine, NULL};
