/* Weights that nothing but products reads, so that their packed form can stand in for them. */
#ifndef FUSEL_LOWER_SOLE_WEIGHTS_H
#define FUSEL_LOWER_SOLE_WEIGHTS_H

#include "base/file.h"
#include "graph/graph.h"
#include "import/model.h"

typedef LIST(Bytes) SoleWeights;

/* By rising address. They lie in memory of the model's own, and share it with no other tensor. Plans may
 * still read them as they are, and so may the plain evaluator, but no operator does while it is lowered. */
bool model_find_sole_weights(const Model *model, WeightKeeper *keeper, SoleWeights *weights);

#endif
