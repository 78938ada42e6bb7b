#include "runtime/plan_cache.h"

#include <string.h>

#include "base/memory.h"

/* Of all caches in the process, since a framework's backend makes hundreds of calls for one model. */
static atomic_size_t total_bytes, caches_in_use;

bool plan_key_equal(PlanKey a, PlanKey b) {
    return a.length == b.length && memcmp(a.words, b.words, a.length * sizeof *a.words) == 0;
}

static uint64_t hash_key(PlanKey key) {
    return hash_bytes(0, key.words, key.length * sizeof *key.words);
}

void cached_plan_drop(CachedPlan *entry) {
    if (!entry || --entry->holders) return;
    plan_release(&entry->plan);
    memory_free(entry);
}

static void link_as_newest(PlanCache *cache, CachedPlan *entry) {
    CachedPlan **bucket = &cache->buckets[entry->hash % PLAN_BUCKETS];
    entry->next_in_bucket = *bucket;
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = *bucket = entry;
    entry->cached = true;
}

static void unlink_entry(PlanCache *cache, CachedPlan *entry) {
    CachedPlan **link = &cache->buckets[entry->hash % PLAN_BUCKETS];
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
    entry->cached = false;
}

static void admit(PlanCache *cache, CachedPlan *entry) {
    link_as_newest(cache, entry);
    if (cache->count++ == 0) caches_in_use++;
    cache->bytes += entry->plan.cx.bytes;
    total_bytes += entry->plan.cx.bytes;
}

static void evict(PlanCache *cache, CachedPlan *entry) {
    unlink_entry(cache, entry);
    if (--cache->count == 0) caches_in_use--;
    cache->bytes -= entry->plan.cx.bytes;
    total_bytes -= entry->plan.cx.bytes;
    cached_plan_drop(entry);
}

static void limit_plans_like(PlanCache *cache, CachedPlan *newest) {
    int count = 0;
    for (CachedPlan *entry = newest; entry; entry = entry->next_in_bucket) {
        if (entry->hash != newest->hash || ++count <= MAX_PLANS_PER_KEY) continue;
        evict(cache, entry);
        return;
    }
}

/* A huge model may go past the bytes, so that it can alternate between a few shapes like any other. */
static bool is_full(const PlanCache *cache) {
    enum { ALWAYS_KEPT = 4 };
    if (cache->count <= ALWAYS_KEPT) return false;
    bool past_its_share = total_bytes > MAX_CACHED_BYTES && cache->bytes > MAX_CACHED_BYTES / caches_in_use;
    return cache->count > MAX_CACHED_PLANS || past_its_share;
}

CachedPlan *plan_cache_add(PlanCache *cache, PlanKey key, const Arguments *arguments, Error *error) {
    size_t key_bytes = key.length * sizeof *key.words;
    CachedPlan *entry = memory_allocate(sizeof *entry + key_bytes);
    if (!entry) {
        error_set(error, FUSEL_NO_MEMORY, "out of memory for a plan");
        return NULL;
    }
    *entry = (CachedPlan){
        .key = {memcpy(entry + 1, key.words, key_bytes), key.length}, .holders = 1, .hash = hash_key(key)};
    if (!plan_make(&entry->plan, arguments, error)) {
        cached_plan_drop(entry);
        return NULL;
    }
    cache->plans_made++;
    entry->holders++;
    pthread_mutex_lock(&cache->lock);
    admit(cache, entry);
    limit_plans_like(cache, entry);
    while (is_full(cache)) evict(cache, cache->oldest);
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

CachedPlan *plan_cache_next(PlanCache *cache, PlanKey key, CachedPlan *previous) {
    uint64_t hash = previous ? previous->hash : hash_key(key);
    pthread_mutex_lock(&cache->lock);
    CachedPlan *entry = cache->buckets[hash % PLAN_BUCKETS];
    if (previous) entry = previous->cached ? previous->next_in_bucket : NULL;
    while (entry && (entry->hash != hash || !plan_key_equal(entry->key, key))) entry = entry->next_in_bucket;
    if (entry) entry->holders++;
    pthread_mutex_unlock(&cache->lock);
    cached_plan_drop(previous);
    return entry;
}

void plan_cache_touch(PlanCache *cache, CachedPlan *entry) {
    pthread_mutex_lock(&cache->lock);
    if (entry->cached) {
        unlink_entry(cache, entry);
        link_as_newest(cache, entry);
    }
    pthread_mutex_unlock(&cache->lock);
}

void plan_cache_release(PlanCache *cache) {
    while (cache->oldest) evict(cache, cache->oldest);
    pthread_mutex_destroy(&cache->lock);
}
