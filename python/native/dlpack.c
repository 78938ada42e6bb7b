/* DLPack's description of a tensor, as fusel's. */
#include "native.h"

#include "base/dtype_table.h"
#include "dlpack.h"

static fusel_dtype dtype_of(const DLTensor *from) {
#define RETURN_IF_IT_IS(id, name, stored, kind, computed, onnx, tensorflow, dlpack)          \
    if (from->lanes == 1 && from->type_code == (dlpack) && from->bits == 8 * sizeof(stored)) \
        return FUSEL_##id;
    DTYPES(RETURN_IF_IT_IS)
#undef RETURN_IF_IT_IS
    return FUSEL_NO_DTYPE;
}

bool dlpack_describe(const DLTensor *from, fusel_tensor *tensor) {
    bool on_cuda = from->device_type == DLPACK_CUDA;
    if (!on_cuda && from->device_type != DLPACK_CPU && from->device_type != DLPACK_PINNED)
        return refuse_unsupported("a tensor is on a device other than the host or CUDA");
    if (from->rank > FUSEL_MAX_RANK) return refuse_unsupported("a tensor has too many axes");
    tensor->dtype = dtype_of(from);
    if (!tensor->dtype) return refuse_unsupported("a tensor is not of booleans, integers or real floats");
    tensor->data = from->data ? (char *)from->data + from->byte_offset : NULL;
    tensor->device = on_cuda ? FUSEL_CUDA : FUSEL_HOST;
    tensor->device_index = on_cuda ? from->device_index : 0;
    tensor->rank = from->rank;
    tensor->strided = false;
    int64_t row_major = 1;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        tensor->shape[axis] = from->shape[axis];
        tensor->strides[axis] = from->strides ? from->strides[axis] : row_major;
        tensor->strided |= from->shape[axis] > 1 && tensor->strides[axis] != row_major;
        row_major *= from->shape[axis];
    }
    return true;
}
