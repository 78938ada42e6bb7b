#include "engines/weight_cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "kernels/products/packing.h"

/* A weight may be read whole, transposed and in parts; but slices that follow the shapes of a model's calls
 * must not make the cache grow for ever. */
enum { MOST_COPIES = 3 };
/* Times its own size, that a matrix of few columns may take as whole panels. */
enum { MOST_PADDING = 4 };
enum { LARGEST_SLAB = 32 << 20 };
/* Weights are packed in batches, in which each thread has a huge page or two to fill. Meanwhile they are held
 * twice. */
enum { MOST_PACKERS = 8, BATCH_FOR_A_PACKER = 3 << 20, LEAST_FOR_A_PACKER = 256 << 10, LONGEST_BATCH = 64 };

/* All that a packed form depends on. It has no padding, so its bytes are a key. */
typedef struct Form {
    const char *data;
    int64_t element_size, format, bits, columns, column_stride;
    struct FormAxis {
        int64_t extent, stride;
    } depth[PRODUCT_DEPTH_RANK], matrices[PRODUCT_BATCH_RANK];
} Form;

typedef struct PackedWeight {
    Form form;
    uintptr_t source_start, source_end;
    int64_t source_bytes; /* of the elements that were read */
    char *data;
} PackedWeight;

/* A weight as the model has it. */
typedef struct Original {
    Bytes bytes;
    bool needed;                /* by something that reads it as it is */
    const PackedWeight *packed; /* that stands in for it while its memory is given back, or NULL */
    const Product *product;     /* by which that was packed */
} Original;

/* A form that has its memory, and is still to be written. */
typedef struct PackingJob {
    const PackedWeight *weight;
    const Product *product;
    Original *original;
    int64_t start; /* in the bytes of the batch */
} PackingJob;

struct WeightCache {
    WeightKeeper keeper; /* first, so that the two convert */
    uint64_t serial;
    pthread_mutex_t lock;
    Context cx; /* its error is that of whoever holds the lock */
    Map by_form;
    LIST(PackedWeight *) all;
    Original *originals; /* by address */
    int original_count;
    char *slab; /* the free part of the last one */
    int64_t slab_left, bytes;
    Threads threads;
    PackingJob batch[LONGEST_BATCH];
    int batch_count;
    int64_t batch_bytes;
};

/* A batch axis along which `b` only repeats is packed once. */
static Form form_of(const Product *product, const Address *b) {
    int64_t size = dtype_size(b->buffer->dtype);
    Form form = {.data = (const char *)b->buffer->data + b->view.offset * size,
                 .element_size = size,
                 .format = product->b_format,
                 .bits = product->b_format == PRODUCT_FORMAT_BLOCKS ? product->b_bits : 8 * size,
                 .columns = product->columns,
                 .column_stride = product->b_column_stride};
    for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++)
        form.depth[axis] =
            (struct FormAxis){product->depth_axes[axis].extent, product->depth_axes[axis].b_stride};
    for (int axis = 0, count = 0; axis < product->batch_rank; axis++)
        if (product->batch[axis].b_stride && product->batch[axis].extent > 1)
            form.matrices[count++] =
                (struct FormAxis){product->batch[axis].extent, product->batch[axis].b_stride};
    return form;
}

static int64_t matrix_count(const Form *form) {
    int64_t count = 1;
    for (int axis = 0; axis < PRODUCT_BATCH_RANK; axis++) count *= MAX(form->matrices[axis].extent, 1);
    return count;
}

static int64_t packed_matrix_bytes(const Form *form, const Product *product) {
    return product_packed_elements(product) * form->element_size;
}

static bool has_room(const WeightCache *cache, const PackedWeight *wanted) {
    uintptr_t start = wanted->source_start, end = wanted->source_end;
    int64_t bytes = wanted->source_bytes;
    for (int i = 0; i < cache->all.count; i++) {
        const PackedWeight *other = cache->all.items[i];
        if (other->source_end <= wanted->source_start || other->source_start >= wanted->source_end) continue;
        start = MIN(start, other->source_start);
        end = MAX(end, other->source_end);
        bytes += other->source_bytes;
    }
    return bytes <= MOST_COPIES * (int64_t)(end - start);
}

static char *source_of_matrix(const Form *form, int64_t matrix) {
    const char *source = form->data;
    for (int axis = PRODUCT_BATCH_RANK - 1; axis >= 0; axis--) {
        if (!form->matrices[axis].extent) continue;
        source += matrix % form->matrices[axis].extent * form->matrices[axis].stride * form->element_size;
        matrix /= form->matrices[axis].extent;
    }
    return (char *)source;
}

/* Originals */

/* The first that ends after `data`. */
static Original *find_original(const WeightCache *cache, const void *data) {
    int low = 0;
    for (int high = cache->original_count; low < high;) {
        const Bytes *bytes = &cache->originals[(low + high) / 2].bytes;
        if ((uintptr_t)bytes->data + bytes->size > (uintptr_t)data)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return low < cache->original_count && (uintptr_t)cache->originals[low].bytes.data <= (uintptr_t)data
               ? &cache->originals[low]
               : NULL;
}

static void restore(Original *original) {
    const PackedWeight *weight = original ? original->packed : NULL;
    for (int64_t matrix = 0; weight && matrix < matrix_count(&weight->form); matrix++)
        product_unpack(original->product, (int)weight->form.element_size,
                       weight->data + matrix * packed_matrix_bytes(&weight->form, original->product),
                       source_of_matrix(&weight->form, matrix));
    if (weight) original->packed = NULL;
}

static void keep_original(WeightCache *cache, const void *data) {
    Original *original = find_original(cache, data);
    restore(original);
    if (original) original->needed = true;
}

static void recall(WeightKeeper *keeper, const void *data) {
    WeightCache *cache = (WeightCache *)keeper;
    lock_take(&cache->lock);
    keep_original(cache, data);
    lock_give(&cache->lock);
}

/* Whether its strides count through all the elements of its source, each once. */
static bool has_every_element(const Form *form, const Bytes *source) {
    struct FormAxis axes[1 + PRODUCT_DEPTH_RANK + PRODUCT_BATCH_RANK] = {
        {form->columns, form->column_stride}};
    memcpy(axes + 1, form->depth, sizeof form->depth);
    memcpy(axes + 1 + PRODUCT_DEPTH_RANK, form->matrices, sizeof form->matrices);
    int64_t counted = 1;
    for (int i = 0; i < COUNT_OF(axes); i++)
        if (axes[i].extent > 1 && axes[i].stride == counted) counted *= axes[i].extent, i = -1;
    return form->data == source->data && counted * form->bits == 8 * (int64_t)source->size;
}

static void release_original(WeightCache *cache, Original *original, const PackedWeight *weight,
                             const Product *product) {
    if (!original || original->needed || !has_every_element(&weight->form, &original->bytes)) return;
    if (!(original->product = context_copy(&cache->cx, product, 1, sizeof *product))) return;
    original->packed = weight;
    memory_release_pages(original->bytes.data, original->bytes.size);
}

/* Packed forms */

/* Of the panels, those that start within bytes [first, end) of the form. */
static void pack_panels(const PackingJob *packing, int64_t first, int64_t end) {
    const Form *form = &packing->weight->form;
    int64_t panels = ceil_div(form->columns, PANEL_COLUMNS),
            bytes = packed_matrix_bytes(form, packing->product) / panels;
    end = MIN(ceil_div(MAX(end, 0), bytes), panels * matrix_count(form));
    for (int64_t panel = ceil_div(MAX(first, 0), bytes), count; panel < end; panel += count) {
        count = MIN(end - panel, panels - panel % panels);
        int64_t column = panel % panels * PANEL_COLUMNS;
        product_pack(packing->product, (int)form->element_size, source_of_matrix(form, panel / panels),
                     column, MIN(count * PANEL_COLUMNS, form->columns - column),
                     packing->weight->data + panel * bytes);
    }
}

static void pack_share(void *argument, int worker, int workers) {
    const WeightCache *cache = argument;
    int64_t first = cache->batch_bytes * worker / workers, end = cache->batch_bytes * (worker + 1) / workers;
    for (const PackingJob *packing = cache->batch; packing < cache->batch + cache->batch_count; packing++)
        pack_panels(packing, first - packing->start, end - packing->start);
}

static void pack_batch(WeightCache *cache) {
    parallel_for(&cache->threads, (int)MIN(cache->batch_bytes / LEAST_FOR_A_PACKER, MOST_PACKERS), pack_share,
                 cache);
    for (const PackingJob *packing = cache->batch; packing < cache->batch + cache->batch_count; packing++)
        release_original(cache, packing->original, packing->weight, packing->product);
    cache->batch_count = 0;
    cache->batch_bytes = 0;
}

static void pack_soon(WeightCache *cache, const PackedWeight *weight, const Product *product, int64_t bytes) {
    Original *original = find_original(cache, weight->form.data);
    restore(original);
    cache->batch[cache->batch_count++] = (PackingJob){weight, product, original, cache->batch_bytes};
    cache->batch_bytes += bytes;
    if (cache->batch_count == LONGEST_BATCH ||
        cache->batch_bytes >= (int64_t)MIN(cache->threads.count, MOST_PACKERS) * BATCH_FOR_A_PACKER)
        pack_batch(cache);
}

/* Weights share slabs, which grow with the cache, so that they can lie in huge pages. */
static char *take_memory(WeightCache *cache, int64_t bytes) {
    if (bytes > cache->slab_left) {
        int64_t size = MAX(bytes, MIN(4 * cache->bytes, LARGEST_SLAB));
        char *slab = memory_allocate((size_t)size);
        if (!slab)
            error_set(cache->cx.error, FUSEL_NO_MEMORY,
                      "out of memory for %" PRId64 " bytes of packed weights", size);
        if (!slab || !context_defer(&cache->cx, memory_free, slab)) return NULL;
        memory_prefer_huge_pages(slab, (size_t)size);
        cache->slab = slab;
        cache->slab_left = size;
    }
    cache->bytes += bytes;
    cache->slab_left -= bytes;
    cache->slab += bytes;
    return cache->slab - bytes;
}

static PackedWeight *add(WeightCache *cache, const PackedWeight *wanted, int64_t bytes) {
    Context *cx = &cache->cx;
    PackedWeight *weight = context_copy(cx, wanted, 1, sizeof *wanted);
    if (!weight) return NULL;
    weight->data = take_memory(cache, round_up(bytes, CACHE_LINE));
    bool kept = weight->data && LIST_PUSH(cx, cache->all, weight) &&
                map_put(cx, &cache->by_form, &weight->form, sizeof weight->form, weight);
    return kept ? weight : NULL;
}

/* The factor's buffer becomes one of the packed form, under the same number. */
static bool read_packed(Context *cx, const Step *step, const PackedWeight *weight) {
    Product *product = step->product;
    Address *b = &step->operands[1]->address;
    int64_t stride = product_packed_elements(product);
    for (int64_t axis = product->batch_rank - 1; axis >= 0; axis--) {
        if (!product->batch[axis].b_stride) continue;
        product->batch[axis].b_stride = stride;
        stride *= product->batch[axis].extent;
    }
    product->b_is_packed = true;
    product->keeps_b = false;
    *b = (Address){.buffer = context_copy(cx, b->buffer, 1, sizeof *b->buffer)};
    if (!b->buffer) return false;
    b->buffer->data = weight->data;
    b->buffer->count = stride;
    return true;
}

/* NULL if it is better left as it is, or with the cache's error set. */
static const PackedWeight *packed_form(WeightCache *cache, const Product *product, const Address *b) {
    const Buffer *buffer = b->buffer;
    bool read_as_it_lies = product->b_format == PRODUCT_FORMAT_BLOCKS
                               ? product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride == 1
                               : product->method == PRODUCT_BY_DOTS;
    if (buffer->kind != BUFFER_CONSTANT || !buffer->lasting || b->view.term_count || read_as_it_lies)
        return NULL;
    PackedWeight wanted = {.form = form_of(product, b), .source_start = (uintptr_t)buffer->data};
    int64_t matrices = matrix_count(&wanted.form),
            bytes = matrices * packed_matrix_bytes(&wanted.form, product);
    wanted.source_end = wanted.source_start + (uintptr_t)buffer_size(buffer);
    wanted.source_bytes = matrices * product->depth * product->columns * wanted.form.bits / 8;
    PackedWeight *weight = map_get(&cache->by_form, &wanted.form, sizeof wanted.form);
    if (weight) return weight;
    if (bytes > MAX(MOST_PADDING * wanted.source_bytes, SMALL_PAGE) || !has_room(cache, &wanted)) return NULL;
    if ((weight = add(cache, &wanted, bytes))) pack_soon(cache, weight, product, bytes);
    return weight;
}

static void pack_launch(Context *cx, WeightCache *cache, const Launch *launch) {
    for (int i = 0; launch->program && i < launch->program->nest.steps.count && context_ok(cx); i++) {
        const Step *step = launch->program->nest.steps.items[i];
        if (step->kind != STEP_PRODUCT || step->product->b_is_packed) continue;
        const PackedWeight *weight = packed_form(cache, step->product, &step->operands[1]->address);
        if (weight) read_packed(cx, step, weight);
    }
    for (BufferAccess access = {0}; launch_next_access(launch, &access);)
        if ((*access.buffer)->kind == BUFFER_CONSTANT) keep_original(cache, (*access.buffer)->data);
}

bool weight_cache_pack(Context *cx, WeightCache *cache, const Schedule *schedule) {
    if (!cache) return true;
    lock_take(&cache->lock);
    cache->cx.error = cx->error;
    for (int i = 0; i < schedule->launches.count; i++) pack_launch(cx, cache, &schedule->launches.items[i]);
    pack_batch(cache);
    lock_give(&cache->lock);
    return context_ok(cx);
}

WeightCache *weight_cache_new(Error *error) {
    static _Atomic uint64_t made;
    WeightCache *cache = memory_allocate(sizeof *cache);
    if (cache)
        *cache = (WeightCache){{recall}, ++made, .lock = PTHREAD_MUTEX_INITIALIZER, .threads.count = 1};
    else
        error_set(error, FUSEL_NO_MEMORY, "out of memory for the weight cache");
    return cache;
}

void weight_cache_free(WeightCache *cache) {
    if (!cache) return;
    context_release(&cache->cx);
    pthread_mutex_destroy(&cache->lock);
    memory_free(cache);
}

bool weight_cache_adopt(WeightCache *cache, const Bytes *weights, int count, Error *error) {
    cache->cx.error = error;
    if (!(cache->originals = NEW_ARRAY(&cache->cx, Original, count))) return false;
    for (int i = 0; i < count; i++) cache->originals[i].bytes = weights[i];
    cache->original_count = count;
    return true;
}

uint64_t weight_cache_serial(const WeightCache *cache) {
    return cache ? cache->serial : 0;
}

void weight_cache_use_threads(WeightCache *cache, const Threads *threads) {
    cache->threads = *threads;
}

WeightKeeper *weight_cache_keeper(WeightCache *cache) {
    return &cache->keeper;
}
