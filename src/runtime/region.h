/* A Region is a caller's tensor once it has been checked: which memory it covers, and in what pattern. */
#ifndef FUSEL_RUNTIME_REGION_H
#define FUSEL_RUNTIME_REGION_H

#include "base/error.h"
#include "base/shape.h"

/* Zeroed, it is the host. */
typedef struct Location {
    fusel_device device;
    int index;
} Location;

typedef struct Region {
    char *start; /* its lowest element; NULL if only the type is known */
    DType dtype; /* FUSEL_NO_DTYPE where there is no tensor */
    Location location;
    bool dense; /* row-major with no gaps */
    int64_t count;
    int64_t span;   /* in elements, from its lowest to just past its highest */
    int64_t offset; /* of the element at index 0 from the lowest */
    Shape shape;
    int64_t strides[MAX_RANK]; /* 0 on an axis of one element */
} Region;

/* What a message calls a tensor, such as input 'x'. */
typedef struct Subject {
    const char *role, *name;
} Subject;

typedef enum DataNeed { DATA_REQUIRED, DATA_OPTIONAL } DataNeed;

PRINTF_LIKE(4) bool subject_fail(Subject subject, Error *error, fusel_status status, const char *format, ...);

bool region_from_tensor(Region *region, const fusel_tensor *tensor, DataNeed need, Subject subject,
                        Error *error);
/* In host memory. The shape must have a count. */
void region_dense(Region *region, void *data, DType dtype, const Shape *shape);
/* For a dense region. */
void region_to_tensor(const Region *region, fusel_tensor *tensor);
/* Refuses device memory, unless it is that of `device`. */
bool region_check_reachable(const Region *region, fusel_device device, Subject subject, Error *error);
/* Refuses a region that is to take a value of another dtype or shape. */
bool region_check_fits(const Region *region, DType dtype, const Shape *shape, Subject subject, Error *error);
/* Refuses a region that names an element twice. */
bool region_check_writable(const Region *region, Subject subject, Error *error);

bool regions_identical(const Region *a, const Region *b);
/* Whether they share a byte. A pattern that is too intricate to decide quickly counts as sharing one. */
bool regions_overlap(const Region *a, const Region *b);

static inline bool region_on_host(const Region *region) {
    return region->location.device == FUSEL_HOST;
}

static inline int64_t region_bytes(const Region *region) {
    return region->span * dtype_size(region->dtype);
}

#endif
