/* Reads a model in any supported format, told by its content. NULL with the error set on failure. */
#ifndef FUSEL_IMPORT_IMPORT_H
#define FUSEL_IMPORT_IMPORT_H

#include "import/model.h"

/* An error starts with the path. */
Model *import_file(Context *cx, const char *path);
/* The model keeps no pointer into `bytes`. */
Model *import_bytes(Context *cx, const void *bytes, size_t size);

#endif
