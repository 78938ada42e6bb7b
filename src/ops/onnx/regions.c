/* Pooling over regions of interest. How many elements a bin takes depends on its box, so these run on the
 * host. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/onnx/on_host.h"

enum { MOST_SAMPLES = 1 << 20 }; /* along one axis of a box */

enum { NANOSECONDS_FOR_A_BIN = 20 };

typedef struct RegionPool {
    Hosting *hosting;
    const Tensor *images;
    const double *boxes;
    int64_t extents[2], bins[2];
    double scale;
    void *result;
} RegionPool;

static bool start_pool(Hosting *hosting, int64_t box_size, const int64_t bins[2], RegionPool *pool) {
    const Tensor *x = hosting->inputs[0], *boxes = hosting->inputs[1];
    if (x->shape.rank != 4 || !dtype_is(x->dtype, KIND_FLOAT) || boxes->shape.rank != 2 ||
        boxes->shape.dims[1] != box_size)
        return host_fail(hosting, "boxes of %s do not fit images of %s%s", shape_text(&boxes->shape).text,
                         dtype_name(x->dtype), shape_text(&x->shape).text);
    Shape shape = {4, {boxes->shape.dims[0], x->shape.dims[1], bins[0], bins[1]}};
    if (MIN(bins[0], bins[1]) < 1 || shape_count(&shape) < 0 || MIN(x->shape.dims[2], x->shape.dims[3]) == 0)
        return host_fail(hosting, "cannot pool %s to %s", shape_text(&x->shape).text,
                         shape_text(&shape).text);
    *pool = (RegionPool){hosting,
                         x,
                         host_elements_as(hosting, 1, FUSEL_FLOAT64),
                         {x->shape.dims[2], x->shape.dims[3]},
                         {bins[0], bins[1]},
                         attribute_float(hosting, "spatial_scale", 1),
                         host_output(hosting, 0, x->dtype, &shape)};
    return context_ok(hosting->cx);
}

static inline double pixel(const Tensor *images, int64_t index) {
    if (images->dtype == FUSEL_FLOAT32) return ((const float *)images->data)[index];
    return scalar_to_double(images->dtype, scalar_load(images->dtype, images->data, index));
}

typedef double PoolBin(const RegionPool *pool, const void *box, int64_t plane, int64_t row, int64_t column);

typedef struct PooledBox {
    const RegionPool *pool;
    const void *box;
    int64_t number, image;
} PooledBox;

static inline void pool_channels(const PooledBox *pooled, int64_t first, int64_t end, PoolBin *pool_bin) {
    const RegionPool *pool = pooled->pool;
    const Tensor *images = pool->images;
    int64_t channels = images->shape.dims[1],
            at = (pooled->number * channels + first) * pool->bins[0] * pool->bins[1];
    for (int64_t channel = first; channel < end; channel++) {
        int64_t plane = (pooled->image * channels + channel) * pool->extents[0] * pool->extents[1];
        for (int64_t row = 0; row < pool->bins[0]; row++) {
            if (host_should_stop(pool->hosting)) return;
            for (int64_t column = 0; column < pool->bins[1]; column++) {
                double value = pool_bin(pool, pooled->box, plane, row, column);
                if (images->dtype == FUSEL_FLOAT32)
                    ((float *)pool->result)[at++] = (float)value;
                else
                    scalar_store(images->dtype, pool->result, at++, scalar_from_double(images->dtype, value));
            }
        }
    }
}

/* The threads share the channels. `work` is given a PooledBox. */
static bool pool_box(const RegionPool *pool, int64_t number, double image, const void *box, RangeWork *work) {
    const Shape *shape = &pool->images->shape;
    if (!(image >= 0 && image < (double)shape->dims[0]))
        return host_fail(pool->hosting, "box %" PRId64 " is in image %g of %" PRId64, number, image,
                         shape->dims[0]);
    int64_t bins = MIN(shape->dims[1] * pool->bins[0] * pool->bins[1], INT32_MAX);
    host_share(pool->hosting, shape->dims[1], bins * NANOSECONDS_FOR_A_BIN, work,
               &(PooledBox){pool, box, number, (int64_t)image});
    return !host_interrupted(pool->hosting);
}

/* RoiAlign */

/* Two neighbours along one axis. Both weights are 0 for a sample outside the image. */
typedef struct LinearSample {
    int64_t places[2];
    double weights[2];
} LinearSample;

typedef struct AlignedBox {
    bool takes_maximum, half_pixel;
    int64_t ratio, per_bin[2], room[2];
    LinearSample *samples[2]; /* bin by bin */
} AlignedBox;

static LinearSample linear_sample(double place, int64_t extent) {
    if (!(place >= -1 && place <= (double)extent)) return (LinearSample){0};
    place = CLAMP(place, 0, (double)(extent - 1));
    int64_t low = (int64_t)place;
    return (LinearSample){{low, MIN(low + 1, extent - 1)}, {1 - (place - (double)low), place - (double)low}};
}

/* A box is (x1, y1, x2, y2). The count of samples is worked out in float32, as its makers do. */
static bool place_samples(const RegionPool *pool, const double *corners, int axis, AlignedBox *box) {
    float shift = box->half_pixel ? 0.5F : 0, scale = (float)pool->scale;
    float start = (float)corners[1 - axis] * scale - shift,
          size = (float)corners[3 - axis] * scale - shift - start;
    double step = (box->half_pixel ? size : fmaxf(size, 1)) / (float)pool->bins[axis];
    double per_bin = box->ratio > 0 ? (double)box->ratio : fmax(ceil(step), 0);
    if (!(per_bin * (double)pool->bins[axis] <= MOST_SAMPLES) || isnan(step))
        return host_fail(pool->hosting, "a box of size %g would take more than %d samples", size,
                         MOST_SAMPLES);
    box->per_bin[axis] = (int64_t)per_bin;
    int64_t count = box->per_bin[axis] * pool->bins[axis];
    if (count > box->room[axis]) {
        box->room[axis] = 2 * count;
        box->samples[axis] = HOST_SCRATCH(pool->hosting, LinearSample, box->room[axis]);
        if (!box->samples[axis]) return false;
    }
    for (int64_t i = 0; i < count; i++)
        box->samples[axis][i] =
            linear_sample(start + ((double)i + 0.5) * step / per_bin, pool->extents[axis]);
    return true;
}

/* The maximum is that of the weighted neighbours, not of their sums. */
static double align_bin(const RegionPool *pool, const void *aligned, int64_t plane, int64_t row,
                        int64_t column) {
    const AlignedBox *box = aligned;
    int64_t count = box->per_bin[0] * box->per_bin[1];
    double total = 0, largest = -INFINITY;
    for (int64_t i = 0; count > 0 && i < box->per_bin[0]; i++)
        for (int64_t j = 0; j < box->per_bin[1]; j++) {
            const LinearSample *y = &box->samples[0][row * box->per_bin[0] + i],
                               *x = &box->samples[1][column * box->per_bin[1] + j];
            for (int corner = 0; corner < 4; corner++) {
                double term = y->weights[corner / 2] * x->weights[corner % 2] *
                              pixel(pool->images,
                                    plane + y->places[corner / 2] * pool->extents[1] + x->places[corner % 2]);
                total += term;
                largest = term > largest ? term : largest;
            }
        }
    if (count == 0) return 0;
    return box->takes_maximum && !isnan(total) ? largest : total / (double)count;
}

static void align_channels(void *box, int64_t first, int64_t end) {
    pool_channels(box, first, end, align_bin);
}

bool onnx_roi_align(Hosting *hosting) {
    const char *mode = attribute_string(hosting, "mode", "avg");
    const char *mapping = attribute_string(hosting, "coordinate_transformation_mode",
                                           hosting->node->version < 16 ? "output_half_pixel" : "half_pixel");
    AlignedBox box = {strcmp(mode, "max") == 0, strcmp(mapping, "half_pixel") == 0,
                      .ratio = attribute_int(hosting, "sampling_ratio", 0)};
    int64_t bins[] = {attribute_int(hosting, "output_height", 1), attribute_int(hosting, "output_width", 1)};
    RegionPool pool = {0};
    if ((!box.takes_maximum && strcmp(mode, "avg") != 0) ||
        (!box.half_pixel && strcmp(mapping, "output_half_pixel") != 0))
        return host_fail(hosting, "'%.100s' and '%.100s' are not its modes", mode, mapping);
    if (!start_pool(hosting, 4, bins, &pool)) return false;
    int64_t count = hosting->inputs[1]->shape.dims[0];
    if (tensor_count(hosting->inputs[2]) != count)
        return host_fail(hosting, "each box needs the number of its image");
    const double *images = host_elements_as(hosting, 2, FUSEL_FLOAT64);
    for (int64_t i = 0; images && i < count; i++)
        if (!place_samples(&pool, pool.boxes + 4 * i, 0, &box) ||
            !place_samples(&pool, pool.boxes + 4 * i, 1, &box) ||
            !pool_box(&pool, i, images[i], &box, align_channels))
            return false;
    return context_ok(hosting->cx);
}

/* MaxRoiPool */

/* A box is (x1, y1, x2, y2), and takes in its last elements. */
static void bin_bounds(const RegionPool *pool, const double *corners, int axis, int64_t bin,
                       int64_t bounds[2]) {
    float start = roundf((float)(corners[1 - axis] * pool->scale)),
          end = roundf((float)(corners[3 - axis] * pool->scale));
    float step = fmaxf(end - start + 1, 1) / (float)pool->bins[axis];
    bounds[0] = (int64_t)fmin(fmax(floorf((float)bin * step) + start, 0), (double)pool->extents[axis]);
    bounds[1] = (int64_t)fmin(fmax(ceilf((float)(bin + 1) * step) + start, 0), (double)pool->extents[axis]);
}

static double maximum_bin(const RegionPool *pool, const void *corners, int64_t plane, int64_t row,
                          int64_t column) {
    int64_t rows[2], columns[2];
    bin_bounds(pool, corners, 0, row, rows);
    bin_bounds(pool, corners, 1, column, columns);
    double largest = rows[0] < rows[1] && columns[0] < columns[1] ? -INFINITY : 0;
    for (int64_t y = rows[0]; y < rows[1]; y++)
        for (int64_t x = columns[0]; x < columns[1]; x++) {
            double value = pixel(pool->images, plane + y * pool->extents[1] + x);
            if (value > largest || isnan(value)) largest = value;
        }
    return largest;
}

static void maximise_channels(void *box, int64_t first, int64_t end) {
    pool_channels(box, first, end, maximum_bin);
}

/* Each box starts with the number of its image. */
bool onnx_max_roi_pool(Hosting *hosting) {
    Ints bins = attribute_ints(hosting, "pooled_shape");
    RegionPool pool = {0};
    if (bins.count != 2) return host_fail(hosting, "'pooled_shape' needs 2 entries");
    if (!start_pool(hosting, 5, bins.items, &pool)) return false;
    for (int64_t i = 0; i < hosting->inputs[1]->shape.dims[0]; i++)
        if (!pool_box(&pool, i, pool.boxes[5 * i], pool.boxes + 5 * i + 1, maximise_channels)) return false;
    return true;
}
