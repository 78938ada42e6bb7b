/* Version 1 control flow, in which a dead value spreads from a Switch to a Merge, and a loop is a cycle. */
#ifndef FUSEL_IMPORT_TENSORFLOW_FRAMES_H
#define FUSEL_IMPORT_TENSORFLOW_FRAMES_H

#include "import/model.h"

/* Turns it into branches and loops. Every node keeps its name. What has no such structure becomes
 * unsupported. */
bool tf_structure_frames(Model *model);

#endif
