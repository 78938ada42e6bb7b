/* DLPack's description of a tensor, as fusel's. */
#include "native.h"

#include "dlpack.h"

enum { CODE_SIGNED, CODE_UNSIGNED, CODE_FLOAT, CODE_BFLOAT = 4, CODE_BOOL = 6, CODE_COUNT };

static fusel_dtype dtype_of(const DLTensor *from) {
    static const fusel_dtype by_code_and_bytes[CODE_COUNT][9] = {
        [CODE_SIGNED] = {[1] = FUSEL_INT8, [2] = FUSEL_INT16, [4] = FUSEL_INT32, [8] = FUSEL_INT64},
        [CODE_UNSIGNED] = {[1] = FUSEL_UINT8, [2] = FUSEL_UINT16, [4] = FUSEL_UINT32, [8] = FUSEL_UINT64},
        [CODE_FLOAT] = {[2] = FUSEL_FLOAT16, [4] = FUSEL_FLOAT32, [8] = FUSEL_FLOAT64},
        [CODE_BFLOAT] = {[2] = FUSEL_BFLOAT16},
        [CODE_BOOL] = {[1] = FUSEL_BOOL},
    };
    bool listed = from->lanes == 1 && from->type_code < CODE_COUNT && from->bits % 8 == 0 && from->bits <= 64;
    return listed ? by_code_and_bytes[from->type_code][from->bits / 8] : FUSEL_NO_DTYPE;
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
