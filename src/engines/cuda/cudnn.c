/* Convolutions of floats through cuDNN, as implicit matmuls: those are deterministic, and as exact as one. */
#include <limits.h>
#include <pthread.h>

#include "base/numbers.h"
#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"
#include "engines/cuda/vendor.h"

/* cuDNN names the axes in the order batch, channels, and then two or three of space. */
enum { LEAST_SPATIAL_RANK = 2, MOST_AXES = 2 + MAX_SPATIAL_RANK };

typedef struct DnnTensor {
    int extents[MOST_AXES], strides[MOST_AXES];
} DnnTensor;

typedef struct DnnCall {
    VendorCall base;
    int type, rank, groups, filter_layout;
    DnnTensor x, filter, y;
    int pads[MAX_SPATIAL_RANK], steps[MAX_SPATIAL_RANK], dilations[MAX_SPATIAL_RANK];
    int filter_order[MOST_AXES];
} DnnCall;

typedef struct DnnStarted {
    void *handle, *x, *filter, *y, *convolution;
    int algorithm;
} DnnStarted;

/* A handle holds a stream, so its users take turns. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *handles[MAX_GPUS];

static void release(void *resource) {
    const DnnStarted *started = resource;
    const Cudnn *cudnn = cudnn_library(NULL);
    if (started->x) cudnn->cudnnDestroyTensorDescriptor(started->x);
    if (started->y) cudnn->cudnnDestroyTensorDescriptor(started->y);
    if (started->filter) cudnn->cudnnDestroyFilterDescriptor(started->filter);
    if (started->convolution) cudnn->cudnnDestroyConvolutionDescriptor(started->convolution);
}

static bool describe(const Cudnn *cudnn, const DnnCall *call, DnnStarted *to) {
    return !cudnn->cudnnCreateTensorDescriptor(&to->x) && !cudnn->cudnnCreateTensorDescriptor(&to->y) &&
           !cudnn->cudnnCreateFilterDescriptor(&to->filter) &&
           !cudnn->cudnnCreateConvolutionDescriptor(&to->convolution) &&
           !cudnn->cudnnSetTensorNdDescriptor(to->x, call->type, call->rank, call->x.extents,
                                              call->x.strides) &&
           !cudnn->cudnnSetTensorNdDescriptor(to->y, call->type, call->rank, call->y.extents,
                                              call->y.strides) &&
           !cudnn->cudnnSetFilterNdDescriptor(to->filter, call->type, call->filter_layout, call->rank,
                                              call->filter.extents) &&
           !cudnn->cudnnSetConvolutionNdDescriptor(to->convolution, call->rank - 2, call->pads, call->steps,
                                                   call->dilations, DNN_CROSS_CORRELATION, call->type) &&
           !cudnn->cudnnSetConvolutionGroupCount(to->convolution, call->groups) &&
           !cudnn->cudnnSetConvolutionMathType(to->convolution, DNN_WITHOUT_TF32);
}

static bool takes(const Cudnn *cudnn, DnnStarted *started, int algorithm) {
    size_t bytes = 0;
    started->algorithm = algorithm;
    return !cudnn->cudnnGetConvolutionForwardWorkspaceSize(started->handle, started->x, started->filter,
                                                           started->convolution, started->y, algorithm,
                                                           &bytes) &&
           bytes <= VENDOR_WORKSPACE_BYTES;
}

/* A cuDNN that cannot start, such as one for another release of CUDA, counts as not installed. */
static void *start(const VendorCall *base, Context *cx, int device) {
    const Cudnn *cudnn = cudnn_library(NULL);
    DnnStarted *started = cudnn ? NEW(cx, DnnStarted) : NULL;
    if (!started || !context_defer(cx, release, started)) return NULL;
    pthread_mutex_lock(&lock);
    if (!handles[device] && cudnn->cudnnCreate(&handles[device])) handles[device] = NULL;
    started->handle = handles[device];
    bool taken = started->handle && describe(cudnn, (const DnnCall *)base, started) &&
                 (takes(cudnn, started, DNN_PRECOMPUTED_GEMM) || takes(cudnn, started, DNN_IMPLICIT_GEMM));
    pthread_mutex_unlock(&lock);
    return taken ? started : NULL;
}

static bool queue(const VendorCall *base, void *state, const VendorRun *run, Error *error) {
    const Cudnn *cudnn = cudnn_library(NULL);
    const DnnStarted *started = state;
    const void *one = ((const DnnCall *)base)->type == DNN_FLOAT32 ? (void *)&(float){1} : &(double){1};
    pthread_mutex_lock(&lock);
    int status = cudnn->cudnnSetStream(started->handle, run->stream);
    if (!status)
        status =
            cudnn->cudnnConvolutionForward(started->handle, one, started->x, run->a, started->filter, run->b,
                                           started->convolution, started->algorithm, run->workspace,
                                           VENDOR_WORKSPACE_BYTES, &(double){0}, started->y, run->result);
    pthread_mutex_unlock(&lock);
    return !status || error_set(error, FUSEL_INTERNAL, "cuDNN failed with status %d", status);
}

/* Our axes are `first`, then those of space from `space` on, with `second` somewhere else. A line is an image
 * of one row. An axis of one element gets the stride that it would have with the channels last. */
static bool in_their_order(DnnTensor *tensor, int rank, const Shape *shape, const int64_t *strides, int first,
                           int second, int space) {
    int64_t packed = 1;
    for (int i = rank; i > 0; i--) {
        int axis = i == rank ? 1 : i == 1 ? 0 : i, added = rank - shape->rank;
        int ours = axis == 0 ? first : axis == 1 ? second : axis - 2 < added ? -1 : space + axis - 2 - added;
        int64_t extent = ours < 0 ? 1 : shape->dims[ours], stride = extent > 1 ? strides[ours] : packed;
        if (stride <= 0 || extent * stride > INT_MAX) return false;
        tensor->extents[axis] = (int)extent, tensor->strides[axis] = (int)stride;
        packed *= extent;
    }
    return true;
}

/* cuDNN pads both ends alike. */
static bool take_window(DnnCall *call, const Convolution *convolution, int spatial_rank) {
    for (int axis = 0, ours = spatial_rank - (call->rank - 2); axis < call->rank - 2; axis++, ours++) {
        int64_t pad = ours < 0 ? 0 : convolution->pad_before[ours],
                step = ours < 0 ? 1 : convolution->strides[ours];
        int64_t dilation = ours < 0 ? 1 : convolution->dilations[ours];
        if (pad < 0 || MAX(pad, MAX(step, dilation)) > INT_MAX / 4) return false;
        int64_t room =
            call->x.extents[axis + 2] + 2 * pad - (call->filter.extents[axis + 2] - 1) * dilation - 1;
        if (room < 0 || room / step + 1 != call->y.extents[axis + 2]) return false;
        call->pads[axis] = (int)pad, call->steps[axis] = (int)step, call->dilations[axis] = (int)dilation;
    }
    return true;
}

/* A filter must be dense, and may have its channels last only beside an image that has. Ours is space,
 * channels, filters. */
static void order_filter(DnnCall *call, const Operand *filter) {
    int spatial_rank = filter->shape.rank - 2;
    bool channels_last = call->x.strides[1] == 1, dense = true;
    int64_t stride = call->x.extents[1];
    for (int axis = call->rank - 1; axis > 1; stride *= call->x.extents[axis--])
        channels_last &= call->x.strides[axis] == stride;
    call->filter_layout = channels_last ? DNN_CHANNELS_LAST : DNN_CHANNELS_FIRST;
    call->filter_order[0] = spatial_rank + 1;
    call->filter_order[channels_last ? spatial_rank + 1 : 1] = spatial_rank;
    for (int axis = 0; axis < spatial_rank; axis++) call->filter_order[axis + (channels_last ? 1 : 2)] = axis;
    stride = 1;
    for (int i = spatial_rank + 1; i >= 0; stride *= filter->shape.dims[call->filter_order[i--]])
        dense &= filter->shape.dims[call->filter_order[i]] == 1 ||
                 filter->address.view.strides[call->filter_order[i]] == stride;
    call->base.b_order = dense ? NULL : call->filter_order;
}

const VendorCall *cudnn_call(Context *cx, const LibraryCall *library) {
    const Node *node = library->node;
    const Operand *x = &library->operands[0], *filter = &library->operands[1];
    if (node->prim != PRIM_CONVOLVE || !dtype_is(node->dtype, KIND_FLOAT)) return NULL;
    DnnCall *call = NEW(cx, DnnCall);
    if (!call) return NULL;
    int last = node->shape.rank - 1, rank = 2 + MAX(last - 1, LEAST_SPATIAL_RANK);
    *call = (DnnCall){{start, queue, NULL},
                      node->dtype == FUSEL_FLOAT32 ? DNN_FLOAT32 : DNN_FLOAT64,
                      rank,
                      .groups = (int)node->convolution->groups};
    int64_t y_strides[MAX_RANK], filter_strides[MAX_RANK];
    shape_strides(&node->shape, y_strides);
    shape_strides(&filter->shape, filter_strides);
    if (!in_their_order(&call->x, rank, &x->shape, x->address.view.strides, 0, last, 1) ||
        !in_their_order(&call->y, rank, &node->shape, y_strides, 0, last, 1) ||
        !in_their_order(&call->filter, rank, &filter->shape, filter_strides, last, last - 1, 0) ||
        !take_window(call, node->convolution, last - 1))
        return NULL;
    order_filter(call, filter);
    return &call->base;
}
