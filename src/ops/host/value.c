#include "ops/host/value.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

/* A block has room for a power of two of bytes; what is never touched of that costs only addresses. */
enum { SMALLEST_CLASS = 6, ALWAYS_KEPT = 4 << 20, MOST_ROOM_AHEAD = 32 << 20 };

struct Block {
    Block *next_idle;
    Pool *home; /* which gets it back, though another may have taken over its bytes */
    _Atomic int64_t holders;
    int64_t bytes; /* that were asked for, and count towards the limit */
    int size_class;
    bool is_sequence;
    alignas(CACHE_LINE) char data[];
};

static int64_t block_room(const Block *block) {
    return INT64_C(1) << block->size_class;
}

static bool charge(Pool *pool, int64_t bytes) {
    if (bytes > pool->limit - pool->held_bytes)
        return error_set(pool->error, FUSEL_NO_MEMORY,
                         "needs %" PRId64 " bytes of memory, which is past the limit of %" PRId64,
                         pool->held_bytes + bytes, pool->limit);
    pool->held_bytes += bytes;
    pool->most_held = MAX(pool->most_held, pool->held_bytes);
    return true;
}

static Block *block_new(Pool *pool, int64_t bytes, int64_t room) {
    if (!charge(pool, bytes)) return NULL;
    int size_class = room <= 1 << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzll((uint64_t)room - 1);
    Block *block = pool->idle[size_class];
    if (block) {
        pool->idle[size_class] = block->next_idle;
        pool->idle_bytes -= block_room(block);
    } else if ((block = memory_allocate(sizeof *block + ((size_t)1 << size_class)))) {
        memory_prefer_huge_pages(block->data, (size_t)bytes);
    } else {
        pool->held_bytes -= bytes;
        error_set(pool->error, FUSEL_NO_MEMORY, "out of memory for %" PRId64 " bytes", room);
        return NULL;
    }
    *block = (Block){.home = pool, .holders = 1, .bytes = bytes, .size_class = size_class};
    return block;
}

static void block_drop(Pool *pool, Block *block) {
    if (!block || (block->holders > 1 && --block->holders)) return;
    if (block->is_sequence) {
        Sequence *sequence = (Sequence *)block->data;
        for (int64_t i = 0; i < sequence->count; i++) value_drop(pool, &sequence->items[i]);
    }
    pool->held_bytes -= block->bytes;
    pool = block->home;
    if (pool->idle_bytes + block_room(block) > ALWAYS_KEPT + 3 * pool->most_held) {
        memory_free(block);
        return;
    }
    block->next_idle = pool->idle[block->size_class];
    pool->idle[block->size_class] = block;
    pool->idle_bytes += block_room(block);
}

/* Whether the block, where it is, now holds this many bytes. */
static bool block_extend(Pool *pool, Block *block, int64_t bytes) {
    if (bytes > block_room(block) || !charge(pool, bytes - block->bytes)) return false;
    block->bytes = bytes;
    return true;
}

void pool_empty(Pool *pool) {
    for (int size_class = 0; size_class < BLOCK_CLASSES; size_class++) {
        for (Block *block; (block = pool->idle[size_class]); memory_free(block))
            pool->idle[size_class] = block->next_idle;
    }
    pool->idle_bytes = 0;
}

void pool_trim(Pool *pool) {
    if (pool->idle_bytes > ALWAYS_KEPT + 8 * pool->most_held) pool_empty(pool);
    pool->most_held = 0;
}

const char *value_kind_name(const Value *value) {
    if (value->tensor.dtype == FUSEL_SEQUENCE) return "a sequence";
    return value->tensor.dtype == FUSEL_NOTHING ? "an empty optional" : dtype_name(value->tensor.dtype);
}

/* Copies only the dimensions in use, since this is on the path of every round. */
static void describe(Value *value, DType dtype, int rank, const int64_t *dims, const void *data,
                     Block *block) {
    value->tensor.dtype = dtype;
    value->tensor.shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) value->tensor.shape.dims[axis] = dims[axis];
    value->tensor.data = data;
    value->block = block;
    value->lineage = (Lineage){0};
}

static bool count_bytes(Pool *pool, DType dtype, const Shape *shape, int64_t *bytes) {
    *bytes = shape_count(shape) * dtype_size(dtype);
    return *bytes >= 0 ||
           error_set(pool->error, FUSEL_INVALID, "shape %s is negative or too large", shape_text(shape).text);
}

void *value_allocate(Pool *pool, Value *value, DType dtype, const Shape *shape) {
    int64_t bytes;
    Block *block = count_bytes(pool, dtype, shape, &bytes) ? block_new(pool, bytes, bytes) : NULL;
    if (!block) return NULL;
    describe(value, dtype, shape->rank, shape->dims, block->data, block);
    return block->data;
}

void *value_allocate_with_room(Pool *pool, Value *value, const Tensor *like, int64_t capacity, int axis) {
    Shape shape = like->shape;
    int64_t room;
    shape.dims[axis] = capacity;
    Block *block =
        count_bytes(pool, like->dtype, &shape, &room) ? block_new(pool, tensor_bytes(like), room) : NULL;
    if (!block) return NULL;
    describe(value, like->dtype, shape.rank, like->shape.dims, block->data, block);
    return block->data;
}

bool value_ends_its_block(const Value *value) {
    return tensor_bytes(&value->tensor) == value->block->bytes;
}

bool value_fill_block(Pool *pool, const Value *value) {
    return block_extend(pool, value->block, tensor_bytes(&value->tensor));
}

bool value_copy(Pool *pool, Value *value, const Tensor *tensor) {
    void *data = value_allocate(pool, value, tensor->dtype, &tensor->shape);
    if (data && value->block->bytes) memcpy(data, tensor->data, (size_t)value->block->bytes);
    return data != NULL;
}

void value_share(Value *value, const Value *other) {
    const Tensor *tensor = &other->tensor;
    describe(value, tensor->dtype, tensor->shape.rank, tensor->shape.dims, tensor->data, other->block);
    value->lineage = other->lineage;
    if (other->block) other->block->holders++;
}

void value_move(Value *value, Value *other) {
    const Tensor *tensor = &other->tensor;
    describe(value, tensor->dtype, tensor->shape.rank, tensor->shape.dims, tensor->data, other->block);
    value->lineage = other->lineage;
    describe(other, FUSEL_NO_DTYPE, 0, NULL, NULL, NULL);
}

void value_share_row(Value *value, const Value *other, int64_t index) {
    const Tensor *whole = &other->tensor;
    describe(value, whole->dtype, whole->shape.rank - 1, whole->shape.dims + 1, whole->data, other->block);
    if (whole->data) value->tensor.data = (const char *)whole->data + index * tensor_bytes(&value->tensor);
    if (other->block) other->block->holders++;
}

void value_drop(Pool *pool, Value *value) {
    block_drop(pool, value->block);
    describe(value, FUSEL_NO_DTYPE, 0, NULL, NULL, NULL);
}

bool value_is_sole(const Value *value) {
    return value->block && value->block->holders == 1 && value->tensor.data == value->block->data;
}

void *value_add_row(Pool *pool, Value *value, int64_t expected) {
    Tensor *tensor = &value->tensor;
    int64_t before = tensor_bytes(tensor), after;
    tensor->shape.dims[0]++;
    if (!count_bytes(pool, tensor->dtype, &tensor->shape, &after)) return NULL;
    if (value_is_sole(value) && block_extend(pool, value->block, after)) return value->block->data + before;
    int64_t row = after - before, room = MAX(after, row * MIN(expected, MOST_ROOM_AHEAD / MAX(row, 1)));
    Block *block = pool->error->status ? NULL : block_new(pool, after, room);
    if (!block) return NULL;
    if (before) memcpy(block->data, tensor->data, (size_t)before);
    block_drop(pool, value->block);
    value->block = block;
    tensor->data = block->data;
    return block->data + before;
}

static int64_t sequence_bytes(int64_t count) {
    return (int64_t)sizeof(Sequence) + MIN(count, MAX_ELEMENTS) * (int64_t)sizeof(Value);
}

Sequence *sequence_new(Pool *pool, Value *value, int64_t room) {
    Block *block = block_new(pool, sequence_bytes(room), sequence_bytes(room));
    if (!block) return NULL;
    block->is_sequence = true;
    describe(value, FUSEL_SEQUENCE, 0, NULL, block->data, block);
    Sequence *sequence = (Sequence *)block->data;
    *sequence = (Sequence){.shape.rank = FUSEL_UNKNOWN};
    return sequence;
}

static Sequence *sequence_copy(Pool *pool, Value *value, int64_t room) {
    const Sequence *old = value_sequence(value);
    Value fresh;
    Sequence *sequence = sequence_new(pool, &fresh, room);
    if (!sequence) return NULL;
    *sequence = (Sequence){old->dtype, old->shape, old->depth, MIN(old->count, room)};
    for (int64_t i = 0; i < sequence->count; i++) value_share(&sequence->items[i], &old->items[i]);
    value_drop(pool, value);
    value_move(value, &fresh);
    return sequence;
}

Sequence *sequence_resize(Pool *pool, Value *value, int64_t count) {
    bool in_place = value_is_sole(value) && block_extend(pool, value->block, sequence_bytes(count));
    if (pool->error->status) return NULL;
    Sequence *sequence = in_place ? (Sequence *)value->block->data : sequence_copy(pool, value, count);
    if (!sequence) return NULL;
    while (sequence->count > count) value_drop(pool, &sequence->items[--sequence->count]);
    while (sequence->count < count)
        describe(&sequence->items[sequence->count++], FUSEL_NO_DTYPE, 0, NULL, NULL, NULL);
    return sequence;
}
