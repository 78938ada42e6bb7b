/* The plans of one call, bounded in number and bytes. Several may have one key and differ in what their bind
 * programs accept. Any thread may use it; a plan lives until the cache and every holder have let go of it. */
#ifndef FUSEL_RUNTIME_PLAN_CACHE_H
#define FUSEL_RUNTIME_PLAN_CACHE_H

#include <stdatomic.h>

#include "runtime/plan.h"

/* The bytes are shared among the process's caches. */
enum { MAX_CACHED_PLANS = 256, MAX_CACHED_BYTES = 64 << 20, PLAN_BUCKETS = 64 };
/* Plans with one key are tried in turn, and trying many more would cost as much as making one. */
enum { MAX_PLANS_PER_KEY = 32 };

typedef struct PlanKey {
    int64_t *words;
    size_t length;
} PlanKey;

typedef struct CachedPlan CachedPlan;

struct CachedPlan {
    Plan plan;
    PlanKey key;
    atomic_int holders;
    /* Under the cache's lock: */
    uint64_t hash;
    bool cached;
    CachedPlan *next_in_bucket, *newer, *older;
};

/* Starts zeroed but for its lock. */
typedef struct PlanCache {
    pthread_mutex_t lock;
    CachedPlan *buckets[PLAN_BUCKETS], *newest, *oldest;
    size_t count, bytes;
    _Atomic int64_t plans_made;
} PlanCache;

bool plan_key_equal(PlanKey a, PlanKey b);

/* Makes a plan and adds it. The caller holds it too. NULL on failure. */
CachedPlan *plan_cache_add(PlanCache *cache, PlanKey key, const Arguments *arguments, Error *error);
/* Lets go of `previous` and holds the next plan with this key, or with NULL the most recently used. */
CachedPlan *plan_cache_next(PlanCache *cache, PlanKey key, CachedPlan *previous);
/* Marks it as the most recently used. */
void plan_cache_touch(PlanCache *cache, CachedPlan *entry);
void plan_cache_release(PlanCache *cache);
/* Accepts NULL. */
void cached_plan_drop(CachedPlan *entry);

#endif
