/* A frame is all that one run works in. A call keeps its frames, so a warm run allocates only its outputs. */
#ifndef FUSEL_RUNTIME_FRAME_H
#define FUSEL_RUNTIME_FRAME_H

#include "runtime/live_plan.h"
#include "runtime/plan_cache.h"
#include "runtime/storage.h"

/* The bytes between the ends of a slot's region. */
typedef struct ByteRange {
    uintptr_t start, end;
    int slot;
    bool needs_snapshot;
} ByteRange;

/* Device memory that is kept from one run in a queue to the next. */
typedef struct DeviceBlock {
    int index; /* these three are the queue's */
    void *stream;
    uint64_t thread;
    char *memory;
    int64_t bytes;
    bool recorded; /* work that the caller may replay has its address, so it stays */
    struct DeviceBlock *next;
} DeviceBlock;

/* What a run reads in place of bools that are not all 0 or 1. */
typedef struct MendedBooleans {
    Reserve copy;
    char *original; /* NULL if this run has no need of the copy */
} MendedBooleans;

typedef struct FeedTrend {
    Shape shape;
    AxisSet rising;
} FeedTrend;

/* How the feeds' lengths have gone, from one change of plan to the next. */
typedef struct Trend {
    FeedTrend *feeds;
    int64_t step;  /* by which those that changed all went up; or 0 */
    int steps;     /* how often in a row it has been the same */
    int unreached; /* runs until the plans that were made ahead are used up */
} Trend;

typedef struct Frame {
    Context cx;
    Error error;
    Arguments arguments;
    PlanKey key;
    CachedPlan *current; /* held from one run to the next, which tries it first */
    Trend trend;
    Threads threads; /* of the run at hand; else one */
    ByteRange *extents;
    int extent_count;
    bool has_snapshots;
    Scalar *registers; /* bind's, followed by its positions */
    int register_capacity;
    int64_t *positions;
    Reserve workspace, scratch, snapshots, launch_times;
    struct Frame
        *root; /* the call's, or itself: all segments use its workspace and scratch, which stay warm */
    unsigned runs;
    MendedBooleans *mended; /* by slot */
    RoomUse *room_uses;     /* by feed */
    struct {
        fusel_device kind; /* the engine's; the rest is for one with queues */
        DeviceQueue queue;
        bool holds_tensors; /* some of this run's inputs and outputs */
        DeviceBlock *blocks;
        CachedPlan *recorded_plans;
        Reserve *fetched; /* by slot: host copies for bind */
    } device;
    struct Course *course; /* for a call that has segments; NULL until it first runs */
    struct Frame *next_idle;
} Frame;

Frame *frame_new(const fusel_model *model, const Selection *selection);
void frame_free(Frame *frame);
/* Gives back the memory that no run has needed since the last time, which is so many runs ago. */
enum { RUNS_BETWEEN_TRIMS = 64 };
void frame_trim(Frame *frame);

/* False, with none of them held, if an interrupt comes while it waits. */
bool frame_lock_variables(const Frame *frame);
void frame_unlock_variables(const Frame *frame);
/* Checks the caller's tensors and takes the variables as they are. NULL outputs are all to be allocated. */
bool frame_load(Frame *frame, const fusel_tensor *inputs, const fusel_tensor *outputs, DataNeed need);
/* Makes `current` a plan that holds for the arguments, and sets the positions. */
bool frame_find_plan(Frame *frame, PlanCache *cache);
/* The part of that which is in plan_search.c. */
bool frame_search_plan(Frame *frame, PlanCache *cache);
/* Sees to it, if it can, that the cache has a plan for the arguments. */
void frame_stock_cache(Frame *frame, PlanCache *cache);
/* plan_ahead.c. The first is for each run that needs another plan than the last. The second is for when the
 * cache has none, and says whether it has tried to add that plan with some later ones. */
void frame_note_lengths(Frame *frame);
bool frame_plan_ahead(Frame *frame, PlanCache *cache);

static inline bool frame_has_queue(const Frame *frame) {
    return frame->device.kind != FUSEL_HOST;
}

/* Where the run's kernels work. */
static inline Location frame_location(const Frame *frame) {
    return (Location){frame->device.kind, frame->device.queue.index};
}

/* Where the memory that the host lends to this run must be. */
static inline Location frame_lent_location(const Frame *frame) {
    return frame->device.holds_tensors ? frame_location(frame) : (Location){0};
}

/* After frame_load: takes the room that the host offers after its feeds. */
bool frame_take_rooms(Frame *frame, const fusel_tensor *inputs, const fusel_growth *growth);
/* After the run: tells which outputs continue a feed, and describes those that grew in place. */
void frame_report_growth(const Frame *frame, const fusel_tensor *inputs, fusel_tensor *outputs,
                         fusel_growth *growth);

/* Finds the inputs that the plan would overwrite through another slot, and adds up their bytes. Refuses
 * written slots that overlap. */
bool frame_find_overlaps(Frame *frame, int64_t *snapshot_bytes);
/* Points those inputs' slots at copies. */
bool frame_take_snapshots(Frame *frame, int64_t snapshot_bytes);

#endif
