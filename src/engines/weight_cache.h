/* Constant matrices, packed once for all the plans of a model. */
#ifndef FUSEL_ENGINES_WEIGHT_CACHE_H
#define FUSEL_ENGINES_WEIGHT_CACHE_H

#include "base/file.h"
#include "engines/engine.h"

/* Lets the cache give back the memory of each of these weights, which rise in address, once it is packed. Any
 * reader but a schedule that weight_cache_pack has seen must then go through the keeper. */
bool weight_cache_adopt(WeightCache *cache, const Bytes *weights, int count, Error *error);
WeightKeeper *weight_cache_keeper(WeightCache *cache);
/* No two caches have the same. While it lives, an address of a weight means the same values. */
uint64_t weight_cache_serial(const WeightCache *cache);
/* For packing. Without this it uses only the thread that asks. */
void weight_cache_use_threads(WeightCache *cache, const Threads *threads);

/* Makes each product of the schedule whose `b` is a weight read a packed form of it, where that pays. The
 * schedule lives in `cx`. False, with the error set, when memory runs out. */
bool weight_cache_pack(Context *cx, WeightCache *cache, const Schedule *schedule);

#endif
