/* The plans of one call. Several may have one key and differ in what their bind programs accept. Any thread
 * may use it; a plan lives until the cache and every holder have let go of it.
 *
 * Past its first size, it grows only by the plans that it has had to make a second time. So sizes that never
 * come again leave memory flat, and sizes that come in turn are soon all kept. Plans for lengths that keep
 * rising are *passing*: they have a small part to themselves, and push no others out. So have the
 * shapes that only borrow the plan of their bucket, which leave with it. */
#ifndef FUSEL_RUNTIME_PLAN_CACHE_H
#define FUSEL_RUNTIME_PLAN_CACHE_H

#include <stdatomic.h>

#include "runtime/plan.h"

/* What a cache may hold from the start: so many plans, or more if they fit in the bytes. */
enum { FIRST_CACHED_PLANS = 4, FIRST_CACHED_BYTES = 32 << 20, PASSING_BYTES = 4 << 20 };
enum { BORROWING_BYTES = 8 << 20 };
/* The process's caches share these bytes. Only a few plans of each may go past them, for large models. */
enum { SHARED_CACHED_BYTES = 64 << 20, MOST_LARGE_PLANS = 32, MOST_LARGE_BYTES = 1 << 30 };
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
    CachedPlan *lender; /* that it holds, and whose plan it has borrowed; or NULL */
    bool is_passing;
    atomic_int holders;
    atomic_bool recorded;      /* a frame holds it, for work that the caller may replay */
    CachedPlan *next_recorded; /* of that frame */
    /* Under the cache's lock: */
    uint64_t hash;
    bool cached, has_lent;
    CachedPlan *next_in_bucket, *newer, *older;
};

typedef struct PlanQueue {
    CachedPlan *newest, *oldest;
    size_t count, bytes;
} PlanQueue;

/* Starts zeroed but for its lock. */
typedef struct PlanCache {
    pthread_mutex_t lock;
    PlanQueue staying, passing, borrowing;
    CachedPlan **buckets;
    size_t bucket_count;
    size_t count, bytes; /* without the borrowing */
    uint32_t *evicted;   /* the hashes of some keys that were let go; NULL until one is */
    size_t remade_count, remade_bytes;
    _Atomic int64_t plans_made, planning_nanoseconds;
    atomic_bool has_served; /* a run of its call is complete */
} PlanCache;

bool plan_key_equal(PlanKey a, PlanKey b);

/* An empty plan in no cache, which the caller holds. NULL on failure. */
CachedPlan *cached_plan_new(PlanKey key, Error *error);
/* Drops its own plan for the lender's, and takes over the caller's hold on that. */
void cached_plan_borrow(CachedPlan *entry, CachedPlan *lender, Bucket bucket);
static inline CachedPlan *cached_plan_owner(CachedPlan *entry) {
    return entry->lender ? entry->lender : entry;
}
/* Adds a plan that has been made or borrowed. */
bool plan_cache_add(PlanCache *cache, CachedPlan *entry, Error *error);
/* Lets go of `previous` and holds the next plan with this key, or with NULL the most recently used. */
CachedPlan *plan_cache_next(PlanCache *cache, PlanKey key, CachedPlan *previous);
/* Marks it as the most recently used. */
void plan_cache_touch(PlanCache *cache, CachedPlan *entry);
void plan_cache_release(PlanCache *cache);
/* Accepts NULL. */
void cached_plan_drop(CachedPlan *entry);

#endif
