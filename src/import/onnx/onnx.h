/* Reads an ONNX model, and inlines its local functions. */
#ifndef FUSEL_IMPORT_ONNX_ONNX_H
#define FUSEL_IMPORT_ONNX_ONNX_H

#include "base/file.h"
#include "import/model.h"

/* Nobody can tell what a later opset changed, so its operators are unsupported. */
/* A large initialiser of 2 or 4 bits is its bytes and this operator, which has its "dtype" and "shape". */
#define OP_UNPACK "unpack"
/* It follows an SVMClassifier that has probabilities, which gives those of each pair of classes. */
#define OP_COUPLE_PAIRS "couple pairs"

enum { NEWEST_ONNX_OPSET = 29 };

/* The model points into the file, which must live as long as the context. Attributes that name a type, such
 * as Cast's `to`, become dtypes. NULL with the error set on failure. */
Model *import_onnx(Context *cx, const File *file);

#endif
