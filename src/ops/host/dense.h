/* What host operators share for working on dense tensors. Each is false or NULL, with the error set, on
 * failure. */
#ifndef FUSEL_OPS_HOST_DENSE_H
#define FUSEL_OPS_HOST_DENSE_H

#include "base/memory.h"
#include "base/numbers.h"
#include "base/string_tensor.h"
#include "ops/host/hosting.h"

enum { ANY_RANK = -1 };

/* The shape of a list, and of a matrix. */
#define LIST_OF(count) (&(Shape){1, {count}})
#define MATRIX_OF(rows, columns) (&(Shape){2, {rows, columns}})

bool host_expect_rank(Hosting *hosting, int input, int rank);
bool host_expect_like(Hosting *hosting, int input, DType dtype, const Shape *shape);
/* An input of any integer type, as int64. */
const int64_t *host_indices(Hosting *hosting, int input, int rank);
const StringHandle *host_strings(Hosting *hosting, int input);
/* An input that holds one string. */
bool host_string(Hosting *hosting, int input, Bytes *string);
/* An input that lists dimensions, each at least `least`. */
bool host_shape(Hosting *hosting, int input, int64_t least, Shape *shape);

/* The elements in each slice along the first axis. */
static inline int64_t row_length(const Shape *shape) {
    return axes_volume(shape->dims, ALL_AXES(shape->rank) & ~AXIS(0));
}

/* `leading`, followed by the axes of `shape` from `first` on. Refuses too high a rank. */
bool host_join_shapes(Hosting *hosting, const Shape *leading, const Shape *shape, int first, Shape *joined);
void *host_zeros(Hosting *hosting, int output, DType dtype, const Shape *shape);
/* Repeats the `size` bytes of `element`. */
void fill_elements(void *to, const void *element, int64_t size, int64_t count);

static inline void copy_run(void *to, const void *from, int64_t bytes) {
    if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes >= 16 && bytes <= 128) /* a call would cost more than the copy */
        for (int64_t done = 0; done < bytes; done += 16)
            memcpy((char *)to + MIN(done, bytes - 16), (const char *)from + MIN(done, bytes - 16), 16);
    else if (bytes)
        memcpy(to, from, (size_t)bytes);
}

/* A table's rows are seldom in the cache, so this many are asked for early. */
enum { ROWS_AHEAD = 24 };

/* The processor finds the rest of a longer row by itself. */
static inline void prefetch_row(const void *row, int64_t bytes) {
    prefetch(row);
    for (int64_t i = CACHE_LINE; i < bytes && i < 4 * CACHE_LINE; i += CACHE_LINE)
        prefetch((const char *)row + i);
}

/* Makes dense the elements that lie `strides` elements apart from `from` on. */
void copy_strided(void *to, const void *from, int64_t size, const Shape *shape, const int64_t *strides);
/* Each row of `whole` is a row of each part in turn. Copies the parts into it, or with `splits` out of it. */
typedef struct Strand {
    char *data; /* or NULL to pass it over */
    int64_t row_bytes;
} Strand;
void host_interleave(const Hosting *hosting, void *whole, int64_t rows, const Strand *parts, int count,
                     bool splits);
/* The elements of a tensor, broadcast to a shape that it fits: its own, or a copy in scratch. */
const void *host_broadcast(Hosting *hosting, const Tensor *tensor, const Shape *shape);
/* Widens `shape` so that `other` broadcasts to it too. False, with no error, if that cannot be. */
bool widen_shape(Shape *shape, const Shape *other);

/* Gives each output the type that two characters say. The first is the dtype: b, f, i, l or s for bool,
 * float32, int32, int64 or string, or the number of the input that has it. The second is the rank: a digit, ?
 * for unknown, r for that of input 0, or = for its whole shape. Spaces part the outputs, and the last pair
 * stands for all that follow. */
bool infer_outputs(Checking *checking, const char *types);

#endif
