/* Writes small ONNX models from short texts, and runs them. What it hands out lives until the test ends.
 *
 * A tensor is "float32[2,1] 0.5 -inf". A type is "int64[2,n,?]", with a named and an unnamed dimension.
 * A node is "y, z = domain.Op(a, , c) axis=1 alpha=0.5 pads=[0,1] mode='edge' k=@k value=<int8[1] 7>". */
#ifndef FUSEL_TESTS_ONNX_WRITER_H
#define FUSEL_TESTS_ONNX_WRITER_H

#include "base/file.h"
#include "base/shape.h"

/* Protobuf fields. Messages are fields joined. */
Bytes wire_int(int field, int64_t value);
Bytes wire_bytes(int field, Bytes value);
Bytes wire_text(int field, const char *value);
Bytes wire_join(const Bytes *parts, size_t count);
#define JOIN(...) wire_join((Bytes[]){__VA_ARGS__}, sizeof((Bytes[]){__VA_ARGS__}) / sizeof(Bytes))

Tensor onnx_parse_tensor(const char *text);

/* The fields of a TensorProto: all but the data, and with raw data. */
Bytes onnx_write_header(const char *name, const char *type);
Bytes onnx_write_tensor(const char *name, const char *tensor);

/* Fields of a graph. Nodes are separated by "; ". */
Bytes onnx_write_input(const char *name, const char *type);
Bytes onnx_write_initialiser(Bytes tensor);
Bytes onnx_write_nodes(const char *nodes);
Bytes onnx_write_output(const char *name);

/* Fields of a model. A function's signature is written as a call of it, with its attributes' defaults. */
Bytes onnx_write_model(int opset, Bytes graph);
Bytes onnx_write_function(int opset, const char *signature, const char *body);

/* Feeds these tensors as a, b, c..., and compares the model's outputs with those expected; both lists end
 * with NULL. Gives the status, and after FUSEL_OK has failed the test on any difference. */
fusel_status onnx_run(fusel_model *model, const char *const *feeds, const char *const *expected);

/* A cmocka teardown. */
int onnx_writer_release(void **state);

#endif
