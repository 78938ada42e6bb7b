/* What an ONNX file says about itself: its metadata, and its inputs and outputs as it declares them. */
#ifndef FUSEL_IMPORT_ONNX_PREFACE_H
#define FUSEL_IMPORT_ONNX_PREFACE_H

#include "import/onnx/schema.h"

/* For a model that has its inputs and initialisers. */
bool onnx_read_preface(Model *model, const OnnxModel *source);

#endif
