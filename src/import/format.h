/* Tells what a file is from its content. */
#ifndef FUSEL_IMPORT_FORMAT_H
#define FUSEL_IMPORT_FORMAT_H

#include "import/tensorflow/schema.h"

#define LFS_POINTER_START "version https://git-lfs"
#define LFS_POINTER "a Git LFS pointer, not the file it stands for; fetch that with `git lfs pull`"

typedef struct Format {
    bool onnx, text;
    TfContainer container; /* unless it is ONNX */
} Format;

/* Text has been made UTF-8. False if the bytes are not a model, with a message that says what they are and
 * what to do instead. */
bool format_recognise(Context *cx, Bytes bytes, Format *format);
/* False, with such a message, if the path is a folder. */
bool format_refuse_folder(Context *cx, const char *path);

#endif
