/* Turns ONNX's types, tensors and attributes into a Model's attributes. What is out of scope becomes an
 * ATTRIBUTE_UNSUPPORTED. Each function is false, with the error set, on failure. */
#ifndef FUSEL_IMPORT_ONNX_VALUES_H
#define FUSEL_IMPORT_ONNX_VALUES_H

#include "import/onnx/storage.h"

/* As ONNX writes a TensorProto.DataType; "undefined" for a number that is none. */
const char *onnx_data_type_name(int64_t number);

/* These set all of the attribute but its name. */
bool onnx_unsupported(Context *cx, const char *what, Attribute *attribute);
/* If `packed` is given, a large tensor of 2 or 4 bits is left as a list of its bytes, and that is set to its
 * type. */
bool onnx_tensor(OnnxStorage *storage, const OnnxTensor *source, Attribute *attribute, PartialType *packed);
bool onnx_declared_type(Context *cx, const OnnxType *type, Attribute *dtype, Attribute *shape);
/* The type of the tensors within any optional and sequence, or NULL. Sets what a Model can know of it. */
const OnnxTensorType *onnx_tensor_type(const OnnxType *type, PartialType *known);

/* The source under the name that the node has for it, which differs when a function refers to it. */
bool onnx_attribute(OnnxStorage *storage, OnnxAttribute *source, const char *name, Attribute *attribute);
/* Turns any of the attributes that a Constant may have into the tensor "value". */
bool onnx_constant_value(Context *cx, Attribute *attribute);

#endif
