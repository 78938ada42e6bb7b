/* ONNX's maps, which stand only at the edge of a model. There they are tensors: ZipMap gives its scores, and
 * the input of a DictVectorizer is the row that it would make. The metadata name their columns. */
#ifndef FUSEL_IMPORT_ONNX_MAPS_H
#define FUSEL_IMPORT_ONNX_MAPS_H

#include "import/onnx/schema.h"

/* For a model that has all of its nodes. Any other map stays unsupported. */
bool onnx_flatten_maps(Model *model, const OnnxGraph *graph);

#endif
