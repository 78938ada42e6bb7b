#include "runtime/plan_cache.h"

#include <string.h>

#include "base/lock.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { FIRST_BUCKETS = 16, EVICTED_KEYS = 4096 };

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
    cached_plan_drop(entry->lender);
    memory_free(entry);
}

void cached_plan_borrow(CachedPlan *entry, CachedPlan *lender, Bucket bucket) {
    plan_release(&entry->plan);
    entry->plan = lender->plan;
    entry->plan.cx = (Context){0};
    entry->plan.bucket = bucket;
    entry->lender = lender;
}

static size_t entry_bytes(const CachedPlan *entry) {
    return entry->lender ? sizeof *entry + entry->key.length * sizeof *entry->key.words
                         : entry->plan.cx.bytes;
}

static PlanQueue *queue_of(PlanCache *cache, const CachedPlan *entry) {
    return entry->lender ? &cache->borrowing : entry->is_passing ? &cache->passing : &cache->staying;
}

static void link_as_newest(PlanCache *cache, CachedPlan *entry) {
    CachedPlan **bucket = &cache->buckets[entry->hash & (cache->bucket_count - 1)];
    PlanQueue *queue = queue_of(cache, entry);
    queue->count++;
    queue->bytes += entry_bytes(entry);
    entry->next_in_bucket = *bucket;
    entry->newer = NULL;
    entry->older = queue->newest;
    *(queue->newest ? &queue->newest->newer : &queue->oldest) = entry;
    queue->newest = *bucket = entry;
    entry->cached = true;
}

static void unlink_entry(PlanCache *cache, CachedPlan *entry) {
    CachedPlan **link = &cache->buckets[entry->hash & (cache->bucket_count - 1)];
    PlanQueue *queue = queue_of(cache, entry);
    queue->count--;
    queue->bytes -= entry_bytes(entry);
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    *(entry->newer ? &entry->newer->older : &queue->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &queue->oldest) = entry->newer;
    entry->cached = false;
}

static void admit(PlanCache *cache, CachedPlan *entry) {
    link_as_newest(cache, entry);
    if (entry->lender) entry->lender->has_lent = true;
    if (!entry->lender && cache->count++ == 0) caches_in_use++;
    cache->bytes += entry->plan.cx.bytes;
    total_bytes += entry->plan.cx.bytes;
}

static void evict(PlanCache *cache, CachedPlan *entry) {
    unlink_entry(cache, entry);
    for (CachedPlan *other = entry->has_lent ? cache->borrowing.oldest : NULL, *next; other; other = next) {
        next = other->newer;
        if (other->lender == entry) evict(cache, other);
    }
    if (!entry->lender && --cache->count == 0) caches_in_use--;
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

static bool is_full(const PlanCache *cache) {
    if (cache->count <= FIRST_CACHED_PLANS) return false;
    if (cache->bytes > FIRST_CACHED_BYTES + cache->remade_bytes &&
        cache->count > FIRST_CACHED_PLANS + cache->remade_count)
        return true;
    if (total_bytes <= SHARED_CACHED_BYTES || cache->bytes <= SHARED_CACHED_BYTES / caches_in_use)
        return false;
    return cache->count > MIN(FIRST_CACHED_PLANS + cache->remade_count, MOST_LARGE_PLANS) ||
           cache->bytes > MOST_LARGE_BYTES;
}

static void *allocate_zeroed(size_t bytes) {
    void *memory = memory_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

/* Never 0. */
static uint32_t fingerprint(const CachedPlan *entry) {
    return (uint32_t)(entry->hash >> 32) | 1;
}

static void evict_oldest(PlanCache *cache, PlanQueue *queue) {
    if (!cache->evicted) cache->evicted = allocate_zeroed(EVICTED_KEYS * sizeof *cache->evicted);
    if (cache->evicted) cache->evicted[queue->oldest->hash % EVICTED_KEYS] = fingerprint(queue->oldest);
    evict(cache, queue->oldest);
}

static void make_room(PlanCache *cache) {
    PlanQueue *passing = &cache->passing, *staying = &cache->staying;
    while (passing->count > FIRST_CACHED_PLANS && passing->bytes > PASSING_BYTES)
        evict_oldest(cache, passing);
    while (cache->borrowing.bytes > BORROWING_BYTES) evict(cache, cache->borrowing.oldest);
    while (is_full(cache)) evict_oldest(cache, passing->bytes > staying->bytes ? passing : staying);
}

static void note_if_remade(PlanCache *cache, CachedPlan *entry) {
    uint32_t *evicted = cache->evicted ? &cache->evicted[entry->hash % EVICTED_KEYS] : NULL;
    if (!evicted || *evicted != fingerprint(entry)) return;
    *evicted = 0;
    entry->is_passing = false;
    cache->remade_count++;
    cache->remade_bytes += entry->plan.cx.bytes;
}

/* A table that cannot grow only gets slower. */
static bool have_buckets(PlanCache *cache) {
    if (cache->count + cache->borrowing.count < cache->bucket_count) return true;
    size_t count = MAX(4 * cache->bucket_count, FIRST_BUCKETS);
    CachedPlan **buckets = allocate_zeroed(count * sizeof(CachedPlan *));
    if (!buckets) return cache->buckets != NULL;
    const PlanQueue *queues[] = {&cache->staying, &cache->passing, &cache->borrowing};
    for (int i = 0; i < COUNT_OF(queues); i++)
        for (CachedPlan *entry = queues[i]->oldest; entry; entry = entry->newer) {
            entry->next_in_bucket = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    memory_free(cache->buckets);
    cache->buckets = buckets;
    cache->bucket_count = count;
    return true;
}

CachedPlan *cached_plan_new(PlanKey key, Error *error) {
    size_t key_bytes = key.length * sizeof *key.words;
    CachedPlan *entry = memory_allocate(sizeof *entry + key_bytes);
    if (!entry) {
        error_set(error, FUSEL_NO_MEMORY, "out of memory for a plan");
        return NULL;
    }
    *entry = (CachedPlan){
        .key = {memcpy(entry + 1, key.words, key_bytes), key.length}, .holders = 1, .hash = hash_key(key)};
    return entry;
}

bool plan_cache_add(PlanCache *cache, CachedPlan *entry, Error *error) {
    cache->plans_made += !entry->lender;
    lock_take(&cache->lock);
    bool fits = have_buckets(cache);
    if (fits && (!entry->lender || entry->lender->cached)) {
        entry->holders++;
        note_if_remade(cache, entry);
        admit(cache, entry);
        limit_plans_like(cache, entry);
        make_room(cache);
    }
    lock_give(&cache->lock);
    return fits || error_set(error, FUSEL_NO_MEMORY, "out of memory for a plan");
}

CachedPlan *plan_cache_next(PlanCache *cache, PlanKey key, CachedPlan *previous) {
    uint64_t hash = previous ? previous->hash : hash_key(key);
    lock_take(&cache->lock);
    CachedPlan *entry = cache->buckets ? cache->buckets[hash & (cache->bucket_count - 1)] : NULL;
    if (previous) entry = previous->cached ? previous->next_in_bucket : NULL;
    while (entry && (entry->hash != hash || !plan_key_equal(entry->key, key))) entry = entry->next_in_bucket;
    if (entry) entry->holders++;
    lock_give(&cache->lock);
    cached_plan_drop(previous);
    return entry;
}

void plan_cache_touch(PlanCache *cache, CachedPlan *entry) {
    lock_take(&cache->lock);
    for (; entry && entry->cached; entry = entry->lender) {
        unlink_entry(cache, entry);
        link_as_newest(cache, entry);
    }
    lock_give(&cache->lock);
}

void plan_cache_release(PlanCache *cache) {
    while (cache->count) evict(cache, cache->passing.oldest ? cache->passing.oldest : cache->staying.oldest);
    memory_free(cache->buckets);
    memory_free(cache->evicted);
    pthread_mutex_destroy(&cache->lock);
}
