/* The parts of the DLPack 1 ABI that fusel reads. Distributions ship only older headers. */
#ifndef FUSEL_PYTHON_DLPACK_H
#define FUSEL_PYTHON_DLPACK_H

#include "fusel.h"

enum { DLPACK_MAJOR_VERSION = 1, DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3 };

typedef struct DLTensor {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} DLTensor;

/* In a capsule named "dltensor_versioned". One named "dltensor" starts with its DLTensor. */
typedef struct DLVersionedTensor {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DLTensor tensor;
} DLVersionedTensor;

/* In the capsule `__dlpack_c_exchange_api__` of a tensor class. The functions return 0, or set an exception.
 */
typedef struct DLExchange {
    uint32_t major, minor;
    void *older, *allocate, *export_owned, *import_owned;
    int (*describe)(void *object, DLTensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_index, void **stream);
} DLExchange;

/* False with an exception set if fusel has no such dtype, device or rank. */
bool dlpack_describe(const DLTensor *from, fusel_tensor *tensor);
/* NULL with an exception set if the class has none. */
const DLExchange *dlpack_exchange_of(PyObject *tensor_class);

#endif
