/* Forward convolution, with the checks that cuDNN's manual states. Every descriptor has three axes of space.
 */
#include "parts.h"

enum { NOT_SUPPORTED = 3000, AXES = 5, SPACE = 2 };

typedef struct Descriptor {
    int type, rank, extents[AXES], strides[AXES];
    bool channels_last;                                         /* and dense */
    int pads[AXES], steps[AXES], dilations[AXES], groups, math; /* of a convolution */
} Descriptor;

static void *streams[STAND_IN_GPUS];

int cudnnCreate(void **handle) {
    check_capture_mode();
    *handle = &streams[current_device()];
    return 0;
}

int cudnnSetStream(void *handle, void *stream) {
    *(void **)handle = stream;
    return 0;
}

#define DEFINE_DESCRIPTOR(Kind)                          \
    int cudnnCreate##Kind##Descriptor(void **made) {     \
        return !(*made = calloc(1, sizeof(Descriptor))); \
    }                                                    \
    int cudnnDestroy##Kind##Descriptor(void *made) {     \
        free(made);                                      \
        return 0;                                        \
    }
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
DEFINE_DESCRIPTOR(Tensor)
DEFINE_DESCRIPTOR(Filter)
DEFINE_DESCRIPTOR(Convolution)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Returns whether `strides` were those already. */
static bool make_dense(Descriptor *tensor, bool channels_last) {
    static const int inwards[2][AXES] = {{0, 1, 2, 3, 4}, {0, 2, 3, 4, 1}};
    bool same = true;
    for (int i = AXES - 1, stride = 1; i >= 0; stride *= tensor->extents[inwards[channels_last][i--]]) {
        int axis = inwards[channels_last][i];
        same &= axis == 0 || axis >= tensor->rank || tensor->strides[axis] == stride;
        tensor->strides[axis] = stride;
    }
    return same;
}

int cudnnSetTensorNdDescriptor(void *tensor, int type, int rank, const int *extents, const int *strides) {
    Descriptor *to = tensor;
    REQUIRE(rank == 4 || rank == AXES, "a tensor has a rank that cuDNN refuses");
    *to = (Descriptor){type, .rank = rank};
    for (int axis = 0; axis < AXES; axis++) {
        to->extents[axis] = axis < rank ? extents[axis] : 1,
        to->strides[axis] = axis < rank ? strides[axis] : 1;
        REQUIRE(to->extents[axis] > 0 && to->strides[axis] > 0, "an extent or a stride is not positive");
    }
    Descriptor dense = *to;
    to->channels_last = make_dense(&dense, true);
    return 0;
}

int cudnnSetFilterNdDescriptor(void *filter, int type, int layout, int rank, const int *extents) {
    cudnnSetTensorNdDescriptor(filter, type, rank, extents, extents);
    make_dense(filter, ((Descriptor *)filter)->channels_last = layout == DNN_CHANNELS_LAST);
    return 0;
}

int cudnnSetConvolutionNdDescriptor(void *convolution, int rank, const int *pads, const int *steps,
                                    const int *dilations, int mode, int type) {
    Descriptor *to = convolution;
    REQUIRE(mode == DNN_CROSS_CORRELATION, "a convolution has more than is modelled");
    *to = (Descriptor){type, SPACE + rank, .groups = 1};
    for (int i = 0; i < AXES - SPACE; i++) {
        to->pads[SPACE + i] = i < rank ? pads[i] : 0, to->steps[SPACE + i] = i < rank ? steps[i] : 1;
        to->dilations[SPACE + i] = i < rank ? dilations[i] : 1;
    }
    return 0;
}

int cudnnSetConvolutionGroupCount(void *convolution, int groups) {
    ((Descriptor *)convolution)->groups = groups;
    return 0;
}

int cudnnSetConvolutionMathType(void *convolution, int math) {
    ((Descriptor *)convolution)->math = math;
    return 0;
}

/* So that both ways out are tried, the precomputed form takes no groups, and neither takes float64s in 3-D.
 */
int cudnnGetConvolutionForwardWorkspaceSize(void *handle, void *x_tensor, void *filter, void *convolution,
                                            void *y_tensor, int algorithm, size_t *bytes) {
    const Descriptor *x = x_tensor, *w = filter, *window = convolution, *y = y_tensor;
    REQUIRE(handle == &streams[current_device()], "a handle is for another GPU");
    REQUIRE(x->rank == w->rank && x->rank == y->rank && x->rank == window->rank &&
                x->extents[0] == y->extents[0] && x->extents[1] == w->extents[1] * window->groups &&
                y->extents[1] == w->extents[0],
            "a convolution's tensors do not go together");
    for (int axis = SPACE; axis < AXES; axis++) {
        int reach = (w->extents[axis] - 1) * window->dilations[axis] + 1;
        REQUIRE(y->extents[axis] ==
                    1 + (x->extents[axis] + 2 * window->pads[axis] - reach) / window->steps[axis],
                "a convolution's result has another size");
    }
    REQUIRE(!w->channels_last || (x->channels_last && y->channels_last),
            "a filter's layout is not its image's");
    REQUIRE(window->math == DNN_WITHOUT_TF32, "a convolution may round to TF32");
    *bytes = 1 << 20;
    return (algorithm == DNN_PRECOMPUTED_GEMM && window->groups > 1) ||
                   (x->type == DNN_FLOAT64 && x->rank == AXES)
               ? NOT_SUPPORTED
               : 0;
}

typedef struct Forward {
    Descriptor x, w, window, y;
    void *x_data, *w_data, *y_data;
} Forward;

static long count_of(const Descriptor *tensor, int first_axis) {
    long count = 1;
    for (int axis = first_axis; axis < AXES; axis++) count *= tensor->extents[axis];
    return count;
}

static void split(const Descriptor *tensor, long number, int *index) {
    for (int axis = AXES - 1; axis >= 0; number /= tensor->extents[axis--])
        index[axis] = (int)(number % tensor->extents[axis]);
}

/* -1 outside the tensor. */
static long offset_of(const Descriptor *tensor, const int *index) {
    long offset = 0;
    for (int axis = 0; axis < AXES; axis++) {
        if (index[axis] < 0 || index[axis] >= tensor->extents[axis]) return -1;
        offset += (long)index[axis] * tensor->strides[axis];
    }
    return offset;
}

static double element(const Descriptor *tensor, const void *data, const int *index) {
    long at = offset_of(tensor, index);
    return at < 0 ? 0 : tensor->type == DNN_FLOAT32 ? ((const float *)data)[at] : ((const double *)data)[at];
}

static void convolve(const void *arguments) {
    const Forward *given = arguments;
    const Descriptor *window = &given->window;
    long terms = count_of(&given->w, 1);
    for (long n = 0; n < count_of(&given->y, 0); n++) {
        int y[AXES], w[AXES], x[AXES];
        double total = 0;
        split(&given->y, n, y);
        for (long k = 0; k < terms; k++) {
            split(&given->w, y[1] * terms + k, w);
            x[0] = y[0], x[1] = y[1] / (given->w.extents[0] / window->groups) * given->w.extents[1] + w[1];
            for (int axis = SPACE; axis < AXES; axis++)
                x[axis] =
                    y[axis] * window->steps[axis] - window->pads[axis] + w[axis] * window->dilations[axis];
            total += element(&given->x, given->x_data, x) * element(&given->w, given->w_data, w);
        }
        if (given->y.type == DNN_FLOAT32)
            ((float *)given->y_data)[offset_of(&given->y, y)] = (float)total;
        else
            ((double *)given->y_data)[offset_of(&given->y, y)] = total;
    }
}

static void *data_of(const Descriptor *tensor, const void *data) {
    int last[AXES];
    split(tensor, count_of(tensor, 0) - 1, last);
    size_t size = tensor->type == DNN_FLOAT32 ? sizeof(float) : sizeof(double);
    return behind((uintptr_t)data, (size_t)(offset_of(tensor, last) + 1) * size, current_device());
}

int cudnnConvolutionForward(void *handle, const void *alpha, void *x_tensor, const void *x, void *filter,
                            const void *weights, void *convolution, int algorithm, void *workspace,
                            size_t workspace_bytes, const void *beta, void *y_tensor, void *y) {
    size_t needed = 0;
    int status = cudnnGetConvolutionForwardWorkspaceSize(handle, x_tensor, filter, convolution, y_tensor,
                                                         algorithm, &needed);
    if (status) return status;
    Forward given = {*(Descriptor *)x_tensor, *(Descriptor *)filter, *(Descriptor *)convolution,
                     *(Descriptor *)y_tensor, data_of(x_tensor, x),  data_of(filter, weights),
                     data_of(y_tensor, y)};
    behind((uintptr_t)workspace, workspace_bytes, current_device());
    REQUIRE(workspace_bytes >= needed && is_one_and_zero(alpha, beta, given.x.type == DNN_FLOAT64),
            "a convolution has more than is modelled");
    stand_in.convolutions++;
    queue_work(*(void **)handle, convolve, &given, sizeof given);
    return 0;
}
