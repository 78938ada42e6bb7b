/* Finds a tensor's raw bytes: in the model's own file, or in another one in the model's folder. */
#ifndef FUSEL_IMPORT_ONNX_STORAGE_H
#define FUSEL_IMPORT_ONNX_STORAGE_H

#include "import/onnx/schema.h"

/* Starts as `(OnnxStorage){.cx = cx, .model_file = file, .preface = preface}`. */
typedef struct OnnxStorage {
    Context *cx;
    const File *model_file;
    Map files;           /* real path -> File * */
    Preface *preface;    /* lists them as the model names them */
    Map listed;          /* those names */
    size_t held, copied; /* bytes in those files, and bytes that tensors have copied out of them */
} OnnxStorage;

/* The `count` elements of a tensor with raw or external data, in place where they are aligned. */
const void *onnx_raw_elements(OnnxStorage *storage, const OnnxTensor *tensor, DType dtype, int64_t count);

#endif
