/* The memory that holds tensors: outputs, variables and workspace. The runtime gets, copies and frees it
 * nowhere else, and reads it only in bind. */
#ifndef FUSEL_RUNTIME_STORAGE_H
#define FUSEL_RUNTIME_STORAGE_H

#include "runtime/region.h"

/* On a cache line if it fills one. NULL, with the error set, when memory runs out. */
void *storage_allocate(int64_t bytes, Error *error);
void storage_free(void *memory);
/* Gives a region memory for its span. */
bool storage_allocate_region(Region *region, Location location, Error *error);
void storage_free_region(const Region *region);
/* The same, at the region's location, from a host that lends memory. */
bool storage_borrow(const fusel_host *host, int output, Region *region, Error *error);
/* The regions have one dtype and shape, share no element, and are in host memory. */
void storage_copy(const Region *to, const Region *from);
/* The same for regions anywhere. It waits for the work of their devices. */
bool storage_transfer(const Region *to, const Region *from, Error *error);
/* Refuses more bytes than the "memory-limit" option allows. */
bool storage_check_limit(int64_t bytes, int64_t limit, Error *error);

/* Memory that is kept from one run to the next. Starts zeroed. */
typedef struct Reserve {
    char *memory; /* on a cache line */
    int64_t bytes;
    int64_t most_wanted; /* since it was last trimmed */
} Reserve;

bool reserve_grow(Reserve *reserve, int64_t bytes, Error *error);
/* Frees a large one of which little has been wanted since the last time. */
void reserve_trim(Reserve *reserve);

/* The contents are lost if it has to grow. */
static inline bool reserve_at_least(Reserve *reserve, int64_t bytes, Error *error) {
    if (bytes > reserve->most_wanted) reserve->most_wanted = bytes;
    return bytes <= reserve->bytes || reserve_grow(reserve, bytes, error);
}

#endif
