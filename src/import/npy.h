/* NumPy's .npy format, versions 1 to 3. bfloat16 is the two-byte void type, as ml_dtypes saves it. A tiny
 * type is the one-byte void type, which does not say which it is. */
#ifndef FUSEL_IMPORT_NPY_H
#define FUSEL_IMPORT_NPY_H

#include "base/file.h"
#include "base/shape.h"

/* What any tiny type is read as. The reader must know which is meant. */
#define NPY_ANY_TINY FUSEL_FLOAT8_E4M3FN

/* The tensor is row-major and in this machine's byte order, whatever the file's. It may point
 * into the file. */
bool npy_parse(Context *cx, const File *file, Tensor *tensor);
/* The same from a path, with which an error starts. */
bool npy_read(Context *cx, const char *path, Tensor *tensor);
/* Writes the tensor, to be committed under `path`. NULL on failure. */
PendingFile *npy_prepare(Context *cx, const char *path, const Tensor *tensor);

#endif
