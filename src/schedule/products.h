/* Scheduling a nest that has products. Its tiles are shaped for those, and the other steps follow. */
#ifndef FUSEL_SCHEDULE_PRODUCTS_H
#define FUSEL_SCHEDULE_PRODUCTS_H

#include "schedule/phases.h"

/* The axes in the order of the last product's result, which is how its loops write. */
int product_axis_order(const Nest *nest, int order[MAX_AXES]);
/* As choose_tile does. False if the other steps would leave the products a poor tile, or one that repeats
 * them; the nest must then be split. Every product spans each axis that is cut, and no reduction is over one,
 * but for a range that is only stored. */
bool choose_product_tile(const Nest *nest, const Target *target, int threads, int64_t tile[MAX_AXES],
                         AxisSet *cut);
/* A product with a reach, past which no step of the nest is needed; or NULL. */
const Step *find_shortener(const Nest *nest);
/* Two nests, of which each has fewer steps beside its products, or fewer products. */
bool split_at_products(Context *cx, const Nest *nest, KernelList *list, Nests *phases);
/* Whether it is more than a load, a scalar or a broadcast of one. */
bool step_is_computed(const Step *step);
/* Whether it is the least or the greatest of a whole value that is too large to stay near. */
bool step_finds_range(const Step *step);
bool step_is_only_stored(const Nest *nest, const Step *step);
/* Of a tile with these extents: see product_work. */
double nest_product_work(const Nest *nest, const int64_t *tile);

#endif
