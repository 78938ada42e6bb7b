/* The values that the host holds between segments: tensors, sequences of them, and optionals. They share
 * blocks of memory by count, so passing one on, or a part of one, copies nothing. One thread uses a pool at a
 * time, but several may share and drop a value while another holder keeps it. */
#ifndef FUSEL_OPS_HOST_VALUE_H
#define FUSEL_OPS_HOST_VALUE_H

#include "base/context.h"
#include "base/shape.h"

typedef struct Block Block;

/* Of a value that is one of the call's feeds, or has grown from another. No host operator is given one. */
typedef struct Lineage {
    int feed;           /* that it is or continues, plus one; or 0 */
    int8_t axis;        /* along which it has grown, or has room */
    uint8_t extensions; /* how often it has grown */
    /* If not 0, it lies in room for this length: in its block, with gaps to match; or with no block, at its
     * feed's strides. */
    int64_t capacity;
} Lineage;

/* Zeroed, it is no value. An optional is what it holds, or else of the dtype FUSEL_NOTHING. */
typedef struct Value {
    Tensor tensor; /* the data of a FUSEL_SEQUENCE is a Sequence */
    Block *block;  /* NULL if the data outlasts the run */
    Lineage lineage;
} Value;

typedef struct Sequence {
    DType dtype; /* of every item, or FUSEL_NO_DTYPE while that is open */
    Shape shape; /* that every item must fit; it may be partly unknown */
    /* 0 for one of tensors. Else it holds optionals, and sequences of less depth. */
    int depth;
    int64_t count;
    Value items[]; /* a tensor list may have some that were never set */
} Sequence;

enum { BLOCK_CLASSES = 64 };

/* Keeps the blocks that were let go, so that a warm run or round allocates nothing. */
typedef struct Pool {
    Error *error;
    int64_t limit; /* on `held_bytes` */
    int64_t held_bytes, idle_bytes;
    int64_t most_held; /* since it was last trimmed */
    Block *idle[BLOCK_CLASSES];
} Pool;

/* Frees the idle blocks. */
void pool_empty(Pool *pool);
/* The same, if they are many and little has been held since the last time. */
void pool_trim(Pool *pool);

static inline int64_t tensor_count(const Tensor *tensor) {
    return axes_volume(tensor->shape.dims, ALL_AXES(tensor->shape.rank));
}

static inline int64_t tensor_bytes(const Tensor *tensor) {
    return tensor_count(tensor) * dtype_size(tensor->dtype);
}

static inline bool value_is_tensor(const Value *value) {
    return value->tensor.dtype != FUSEL_NO_DTYPE && value->tensor.dtype < FUSEL_SEQUENCE;
}

/* A dtype's name, "a sequence" or "an empty optional". */
const char *value_kind_name(const Value *value);

/* Those that set a value expect it to be none, and give NULL or false with the pool's error set. */

/* A dense tensor, not zeroed. */
void *value_allocate(Pool *pool, Value *value, DType dtype, const Shape *shape);
/* Like that tensor, in a block that could hold `capacity` on the axis. */
void *value_allocate_with_room(Pool *pool, Value *value, const Tensor *like, int64_t capacity, int axis);
/* Whether no longer value has been put in its block. */
bool value_ends_its_block(const Value *value);
/* For one that has just been made longer there. */
bool value_fill_block(Pool *pool, const Value *value);
bool value_copy(Pool *pool, Value *value, const Tensor *tensor);
void value_share(Value *value, const Value *other);
/* Leaves `other` as none. */
void value_move(Value *value, Value *other);
/* Row `index` of a tensor, in the same memory. */
void value_share_row(Value *value, const Value *other, int64_t index);
void value_drop(Pool *pool, Value *value);
/* Whether nothing else can see its memory. */
bool value_is_sole(const Value *value);
/* Makes a tensor one row longer, in time that is constant on average. `expected` is a guess at the rows that
 * it will have. Gives the new row. */
void *value_add_row(Pool *pool, Value *value, int64_t expected);

static inline const Sequence *value_sequence(const Value *value) {
    return value->tensor.data;
}

/* Of no items, with any dtype and shape. */
Sequence *sequence_new(Pool *pool, Value *value, int64_t room);
/* The sequence with `count` items, to be changed: in place, unless another value shares it. Items are dropped
 * from its end, or added there unset. */
Sequence *sequence_resize(Pool *pool, Value *value, int64_t count);

#endif
