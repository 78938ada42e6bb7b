/* TensorFlow's checkpoints. PREFIX.index describes each tensor, and PREFIX.data-00000-of-0000N and the shards
 * after it hold the elements. A partitioned tensor is stored as several blocks. Errors name the file. */
#ifndef FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_CHECKPOINT_H
#define FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_CHECKPOINT_H

#include "base/map.h"
#include "base/shape.h"
#include "import/tensorflow/checkpoint/sorted_table.h"

/* A block of a tensor. One that is the whole of it has no axes. */
enum { WHOLE_AXIS = -1 };
typedef struct Partition {
    int rank;
    int64_t starts[MAX_RANK], lengths[MAX_RANK]; /* a length may be WHOLE_AXIS */
} Partition;

/* Where in a checkpoint a value belongs. */
typedef struct StoredAs {
    const char *name;
    Partition partition;
    Shape whole; /* if it is partitioned */
} StoredAs;

/* Reads the form that TensorFlow's savers use, such as "1000 8 0,500:-", or "" for the whole. */
bool stored_as_parse(Context *cx, const char *name, const char *partition, StoredAs *stored);

typedef struct Checkpoint Checkpoint;

/* Reads the index. NULL on failure. */
Checkpoint *checkpoint_open(Context *cx, const char *prefix);
/* Sets the dtype, which is FUSEL_NO_DTYPE unless the elements are numbers of a type that fusel has, and the
 * shape. Refuses what the files are too small to hold. */
bool checkpoint_describe(Checkpoint *checkpoint, const StoredAs *stored, Tensor *type);
/* Fills `elements` with a tensor that has been described, and verifies its checksums. */
bool checkpoint_read(Checkpoint *checkpoint, const StoredAs *stored, const Tensor *type, void *elements);

/* A whole tensor of numbers or strings, in the checkpoint's context. */
bool checkpoint_load(Checkpoint *checkpoint, const char *name, Tensor *tensor);

/* An entry as it is stored, so that it can be written again without being understood. */
typedef struct RawEntry {
    Record record;
    Bytes contents;
} RawEntry;

typedef LIST(RawEntry) RawEntries;

/* Copies into `home` all that has not been read or loaded. */
bool checkpoint_keep_unread(Checkpoint *checkpoint, Context *home, RawEntries *entries);

typedef struct StoredTensor {
    const StoredAs *stored;
    Tensor value;
} StoredTensor;

/* Whenever the process ends, the prefix has either its old checkpoint or the new one, whole. */
bool checkpoint_write(Context *cx, const char *prefix, const StoredTensor *tensors, int count,
                      RawEntries others);

#endif
