#include "engines/library/weight_cache.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/numbers.h"

/* A smaller matrix is packed in about a microsecond, on each use. */
enum { LEAST_PACKED_ELEMENTS = 2048 };
/* A weight may be read whole, transposed and in parts; but slices that follow the shapes of a model's calls
 * must not make the cache grow for ever. */
enum { MOST_COPIES = 3 };
enum { LARGEST_SLAB = 32 << 20 };

/* All that a packed form depends on. It has no padding, so its bytes are a key. */
typedef struct Form {
    const char *data;
    int64_t element_size, panel_bytes, columns, column_stride;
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

struct WeightCache {
    pthread_mutex_t lock;
    Context cx; /* its error is that of whoever holds the lock */
    Map by_form;
    LIST(PackedWeight *) all;
    char *slab; /* the free part of the last one */
    int64_t slab_left, bytes;
};

WeightCache *weight_cache_new(Error *error) {
    WeightCache *cache = memory_allocate(sizeof *cache);
    if (cache)
        *cache = (WeightCache){.lock = PTHREAD_MUTEX_INITIALIZER};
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

/* A batch axis along which `b` only repeats is packed once. */
static Form form_of(const Product *product, const Address *b, int panel_bytes) {
    int64_t size = dtype_size(b->buffer->dtype);
    Form form = {.data = (const char *)b->buffer->data + b->view.offset * size,
                 .element_size = size,
                 .panel_bytes = panel_bytes,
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
    return round_up(form->columns * form->element_size, form->panel_bytes) * product->depth;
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

static void pack(const PackedWeight *weight, const ProductRoutines *routines, DType dtype,
                 const Product *product) {
    const Form *form = &weight->form;
    for (int64_t matrix = 0, count = matrix_count(form); matrix < count; matrix++) {
        const char *source = form->data;
        for (int64_t axis = PRODUCT_BATCH_RANK - 1, rest = matrix; axis >= 0; axis--) {
            if (!form->matrices[axis].extent) continue;
            source += rest % form->matrices[axis].extent * form->matrices[axis].stride * form->element_size;
            rest /= form->matrices[axis].extent;
        }
        char *packed = weight->data + matrix * packed_matrix_bytes(form, product);
        for (int64_t column = 0; column < form->columns; column += PACKED_COLUMNS) {
            ProductBlock block = {.terms = product->depth,
                                  .column = column,
                                  .columns = MIN(PACKED_COLUMNS, form->columns - column)};
            routines->by_dtype[dtype].pack(product, &block, source,
                                           packed + column * product->depth * form->element_size);
        }
    }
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

static void read_packed(Product *product, const Form *form) {
    int64_t stride = packed_matrix_bytes(form, product) / form->element_size;
    for (int64_t axis = product->batch_rank - 1; axis >= 0; axis--) {
        if (!product->batch[axis].b_stride) continue;
        product->batch[axis].b_stride = stride;
        stride *= product->batch[axis].extent;
    }
    product->b_is_packed = true;
}

bool weight_cache_pack(WeightCache *cache, const ProductRoutines *routines, const Operand *b,
                       Product *product, const void **packed, Error *error) {
    const Buffer *buffer = b->address.buffer;
    if (!cache || buffer->kind != BUFFER_CONSTANT || !buffer->lasting || b->address.view.term_count ||
        product->method == PRODUCT_BY_DOTS)
        return true;
    PackedWeight wanted = {.form = form_of(product, &b->address, routines->panel_bytes),
                           .source_start = (uintptr_t)buffer->data};
    int64_t size = wanted.form.element_size, matrices = matrix_count(&wanted.form);
    int64_t elements = matrices * product->depth * product->columns,
            bytes = matrices * packed_matrix_bytes(&wanted.form, product);
    wanted.source_end = wanted.source_start + (uintptr_t)(buffer->count * size);
    wanted.source_bytes = elements * size;
    if (elements < LEAST_PACKED_ELEMENTS || bytes > MOST_COPIES * wanted.source_bytes) return true;

    pthread_mutex_lock(&cache->lock);
    cache->cx.error = error;
    PackedWeight *weight = map_get(&cache->by_form, &wanted.form, sizeof wanted.form);
    bool ok = true;
    if (!weight && has_room(cache, &wanted)) {
        weight = add(cache, &wanted, bytes);
        ok = weight != NULL;
        if (ok) pack(weight, routines, buffer->dtype, product);
    }
    pthread_mutex_unlock(&cache->lock);
    if (weight) {
        read_packed(product, &weight->form);
        *packed = weight->data;
    }
    return ok;
}
