/* Changes one field of a binary message and mends the lengths around it, so that the result still parses.
 * Left to change bytes, libFuzzer seldom gets a model past the reader. */
#include <string.h>

#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/proto/wire.h"
#include "support/varint.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *out, size_t capacity, unsigned seed);

enum { ANY_NUMBER = 0, MOST_GROWTH = 16 };

typedef struct Mutator {
    Context cx;
    uint64_t draws;
} Mutator;

static size_t below(Mutator *mutator, size_t limit) {
    return (hash_word(hash_word(0, ++mutator->draws), 0) >> 16) % limit;
}

/* Mostly the size of an axis or a dimension, and else near a power of two at which something may overflow. */
static uint64_t draw_number(Mutator *mutator) {
    static const int powers[] = {4, 5, 6, 7, 8, 10, 12, 16, 24, 31, 32, 47, 48, 62, 63};
    if (below(mutator, 3)) return below(mutator, 12) - 3;
    uint64_t near = (UINT64_C(1) << powers[below(mutator, COUNT_OF(powers))]) + below(mutator, 3) - 1;
    return below(mutator, 4) ? near : -near;
}

static void put_field(Text *out, WireField field) {
    put_varint(out, field.number << 3 | field.type);
    if (field.type == WIRE_DELIMITED) put_varint(out, field.value.size);
    if (field.value.size) text_append(out, field.value.data, field.value.size);
}

/* One of the fields with this number, and its place among all. -1 if there is none, or this is no message. */
static int choose_field(Mutator *mutator, Bytes message, uint64_t number, WireField *chosen) {
    int place = -1;
    for (int i = 0, candidates = 0; message.size; i++) {
        WireField field;
        if (!wire_take_field(&message, &field)) return -1;
        if ((number != ANY_NUMBER && field.number != number) || below(mutator, (size_t)++candidates))
            continue;
        *chosen = field;
        place = i;
    }
    return place;
}

/* The bytes may be a name, packed numbers or a tensor's elements. */
static Bytes mutate_value(Mutator *mutator, WireField field) {
    Text number = {.cx = &mutator->cx};
    uint64_t drawn = draw_number(mutator);
    put_varint(&number, drawn);
    bool delimited = field.type == WIRE_DELIMITED;
    if (field.type == WIRE_VARINT || (delimited && !below(mutator, 8)))
        return (Bytes){number.data, number.length};
    size_t size = field.value.size, width = below(mutator, 2) ? 4 : 8;
    char *copy = memcpy(context_alloc(&mutator->cx, size + MOST_GROWTH, 1), field.value.data, size);
    if (size && size % width == 0 && (!delimited || below(mutator, 4)))
        memcpy(copy + width * below(mutator, size / width), &drawn, width);
    else if (delimited)
        size = LLVMFuzzerMutate((uint8_t *)copy, size, size + MOST_GROWTH);
    return (Bytes){copy, size};
}

static Bytes mutate_message(Mutator *mutator, Bytes message, Bytes donor);

/* The donor is followed down the same field numbers, so that what it gives means the same there. */
static void put_mutated_field(Mutator *mutator, Text *out, WireField field, Bytes donor) {
    WireField gift = field, inner;
    bool from_donor = choose_field(mutator, donor, field.number, &gift) >= 0;
    bool nested = field.type == WIRE_DELIMITED && choose_field(mutator, field.value, ANY_NUMBER, &inner) >= 0;
    size_t choice = below(mutator, nested ? 24 : 8);
    if (choice == 0) return;
    if (choice == 1)
        put_field(out, gift);
    else if (nested && choice > 2)
        field.value = mutate_message(mutator, field.value, gift.value);
    else if (from_donor)
        field = gift;
    else
        field.value = mutate_value(mutator, field);
    put_field(out, field);
}

static Bytes mutate_message(Mutator *mutator, Bytes message, Bytes donor) {
    Text out = {.cx = &mutator->cx};
    WireField field;
    int place = choose_field(mutator, message, ANY_NUMBER, &field);
    for (int i = 0; place >= 0 && wire_take_field(&message, &field); i++) {
        if (i == place)
            put_mutated_field(mutator, &out, field, donor);
        else
            put_field(&out, field);
    }
    if (!below(mutator, 16) && choose_field(mutator, donor, ANY_NUMBER, &field) >= 0) put_field(&out, field);
    return (Bytes){out.data, out.length};
}

/* 0 if there is no result that fits. */
static size_t mutate(Bytes message, Bytes donor, uint8_t *out, size_t capacity, unsigned seed) {
    Mutator mutator = {{.error = &(Error){0}}, (uint64_t)seed << 32};
    Bytes result = mutate_message(&mutator, message, donor);
    size_t size = result.size <= capacity ? result.size : 0;
    if (size) memcpy(out, result.data, size);
    context_release(&mutator.cx);
    return size;
}

/* Text gets bytes changed, and so does a binary message now and then, for the sake of the reader. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    size_t mutated =
        seed % 8 ? mutate((Bytes){(const char *)data, size}, (Bytes){0}, data, capacity, seed) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(data, size, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *out, size_t capacity, unsigned seed) {
    return mutate((Bytes){(const char *)data, size}, (Bytes){(const char *)donor, donor_size}, out, capacity,
                  seed);
}
