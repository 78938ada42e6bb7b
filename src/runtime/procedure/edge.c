/* Between the caller's tensors and the values that a course holds. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/string_tensor.h"
#include "runtime/booleans.h"
#include "runtime/procedure/course.h"
#include "runtime/queued_run.h"

bool hold_region(Course *course, const Region *region, Value *value) {
    if (!region->start ||
        (region->dense && region_on_host(region) && !booleans_need_mending(region, &course->threads))) {
        value->tensor = (Tensor){region->dtype, region->shape, region->start};
        return true;
    }
    Region copy;
    region_dense(&copy, value_allocate(&course->pool, value, region->dtype, &region->shape), region->dtype,
                 &region->shape);
    if (!copy.start) return false;
    bool is_queued = region->dense && region->count && !region_on_host(region);
    if (!(is_queued ? queued_run_fetch(course->frame, region, copy.start)
                    : storage_transfer(&copy, region, course->cx.error)))
        return false;
    booleans_mend_in_place(&copy);
    return true;
}

/* Feeds */

/* A tensor on a device also tells where the memory that the host lends must be. */
static bool read_tensor(Course *course, const fusel_tensor *tensor, DataNeed need, int slot, Region *region) {
    Frame *frame = course->frame;
    Subject subject = slot_subject(&frame->arguments, slot);
    if (!region_from_tensor(region, tensor, need, subject, &frame->error) ||
        !region_check_reachable(region, frame->device.kind, subject, &frame->error))
        return false;
    if (region_on_host(region)) return true;
    frame->device.holds_tensors = true;
    frame->device.queue.index = region->location.index;
    return true;
}

static bool take_strings(Course *course, const fusel_tensor *tensor, DataNeed need, int slot, Value *value) {
    Frame *frame = course->frame;
    Subject subject = slot_subject(&frame->arguments, slot);
    fusel_tensor like = *tensor;
    Region region;
    like.dtype = FUSEL_UINT64;
    if (!region_from_tensor(&region, &like, need, subject, &frame->error) ||
        !region_check_reachable(&region, FUSEL_HOST, subject, &frame->error) ||
        !check_feed(&frame->arguments.selection->feeds.items[slot], FUSEL_STRING, &region.shape,
                    &frame->error))
        return false;
    StringHandle *handles = value ? value_allocate(&course->pool, value, FUSEL_STRING, &region.shape) : NULL;
    for (int64_t i = 0; handles && i < region.count; i++) {
        int64_t at = region.dense ? i : 0;
        for (int64_t axis = region.shape.rank - 1, rest = i; !region.dense && axis >= 0;
             rest /= region.shape.dims[axis--])
            at += rest % region.shape.dims[axis] * region.strides[axis];
        const fusel_string *string = tensor->data ? (const fusel_string *)tensor->data + at : NULL;
        handles[i] = string && string->size ? string : NULL;
        if (handles[i] && !string->data)
            return subject_fail(subject, &frame->error, FUSEL_MISUSE, "has a string with a size and no data");
    }
    return !value || handles;
}

/* `value` is NULL if nothing reads it. */
static bool take_tensor(Course *course, const fusel_tensor *tensor, DataNeed need, int slot, Value *value) {
    const Selection *selection = course->frame->arguments.selection;
    Region region;
    return read_tensor(course, tensor, need, slot, &region) &&
           (selection->segment ||
            check_feed(&selection->feeds.items[slot], region.dtype, &region.shape, &course->frame->error)) &&
           (!value || (tensor == &course->feeds[slot] ? hold_growing_feed(course, slot, &region, value)
                                                      : hold_region(course, &region, value)));
}

static bool take_sequence(Course *course, const fusel_tensor *tensor, DataNeed need, int slot, Value *value) {
    Frame *frame = course->frame;
    const fusel_tensor *items = tensor->data;
    if (tensor->rank != 1 || tensor->shape[0] < 0 || (tensor->shape[0] && !items))
        return subject_fail(slot_subject(&frame->arguments, slot), &frame->error, FUSEL_MISUSE,
                            "is a sequence, whose data must be an array of shape[0] tensors");
    Sequence *sequence = NULL;
    if (value && !(sequence_new(&course->pool, value, tensor->shape[0]) &&
                   (sequence = sequence_resize(&course->pool, value, tensor->shape[0]))))
        return false;
    if (sequence) sequence->dtype = port_type(frame->arguments.selection->feeds.items[slot].port)->dtype;
    for (int64_t i = 0; i < tensor->shape[0]; i++)
        if (!take_tensor(course, &items[i], need, slot, sequence ? &sequence->items[i] : NULL)) return false;
    return true;
}

static bool take_feed(Course *course, const fusel_tensor *tensor, DataNeed need, int slot, Value *value) {
    Frame *frame = course->frame;
    const PartialType *type = port_type(frame->arguments.selection->feeds.items[slot].port);
    Subject subject = slot_subject(&frame->arguments, slot);
    if (tensor->dtype == FUSEL_NOTHING) {
        if (value) value->tensor = (Tensor){.dtype = FUSEL_NOTHING};
        return type->is_optional || subject_fail(subject, &frame->error, FUSEL_INVALID, "is not optional");
    }
    if (type->is_sequence != (tensor->dtype == FUSEL_SEQUENCE))
        return subject_fail(subject, &frame->error, FUSEL_INVALID, "is a %s, but the model declares a %s",
                            type->is_sequence ? "tensor" : "sequence",
                            type->is_sequence ? "sequence" : "tensor");
    if (tensor->dtype == FUSEL_STRING) return take_strings(course, tensor, need, slot, value);
    return (type->is_sequence ? take_sequence : take_tensor)(course, tensor, need, slot, value);
}

bool take_feeds(Course *course, const fusel_tensor *inputs, DataNeed need) {
    course->frame->device.holds_tensors = false;
    course->feeds = inputs;
    for (int slot = 0; slot < course->frame->arguments.first.variables; slot++) {
        int held = course->procedure->main.parameters[slot];
        if (!take_feed(course, &inputs[slot], need, slot, held == NOT_HELD ? NULL : &course->values[held]))
            return false;
    }
    return true;
}

/* Outputs */

static int output_slot(const Course *course, int output) {
    return course->frame->arguments.first.outputs + output;
}

static Subject output_subject(const Course *course, int output) {
    return slot_subject(&course->frame->arguments, output_slot(course, output));
}

/* With no dtype for an output that the run allocates. */
static Region *output_region(const Course *course, int output) {
    return &course->frame->arguments.regions[output_slot(course, output)];
}

bool check_outputs(Course *course) {
    Error *error = &course->frame->error;
    for (int i = 0; i < course->procedure->main.results.count; i++) {
        Region *region = output_region(course, i);
        region->dtype = FUSEL_NO_DTYPE;
        if (!course->results[i].dtype) continue;
        if (!read_tensor(course, &course->results[i], DATA_REQUIRED, output_slot(course, i), region) ||
            !region_check_writable(region, output_subject(course, i), error))
            return false;
        for (int k = 0; k < i; k++)
            if (output_region(course, k)->dtype && regions_overlap(output_region(course, k), region))
                return subject_fail(output_subject(course, k), error, FUSEL_INVALID,
                                    "and output '%.300s' overlap, and both are written",
                                    output_subject(course, i).name);
    }
    return true;
}

static bool allocate_output(Course *course, int output, DType dtype, const Shape *shape) {
    Region *region = output_region(course, output);
    Error *error = &course->frame->error;
    region_dense(region, NULL, dtype, shape);
    if (course->caller.allocate) region->location = frame_lent_location(course->frame);
    bool ok = storage_check_limit(region_bytes(region), course->pool.limit, error) &&
              (course->caller.allocate ? storage_borrow(&course->caller, output, region, error)
                                       : storage_allocate_region(region, (Location){0}, error));
    if (ok) course->delivered[output] = region->start;
    return ok;
}

void *output_memory(Course *course, int held, const fusel_tensor *type) {
    int output = course->fetch_of[held] - 1;
    Tensor tensor = tensor_from_public(type);
    if (!course->results || course->results[output].dtype || course->frame->device.holds_tensors ||
        !tensor_count(&tensor))
        return NULL;
    return allocate_output(course, output, tensor.dtype, &tensor.shape) ? course->delivered[output] : NULL;
}

/* A sequence is handed out in one piece: its items' descriptions, and then their elements. */
static int64_t sequence_bytes(const Sequence *sequence, char *memory) {
    int64_t bytes = sequence->count * (int64_t)sizeof(fusel_tensor);
    for (int64_t i = 0; i < sequence->count; i++) {
        const Tensor *item = &sequence->items[i].tensor;
        Region region;
        bytes = round_up(bytes, CACHE_LINE);
        if (memory) {
            region_dense(&region, memory + bytes, item->dtype, &item->shape);
            region_to_tensor(&region,
                             memset(memory + i * (int64_t)sizeof(fusel_tensor), 0, sizeof(fusel_tensor)));
            if (region.count) memcpy(region.start, item->data, (size_t)region_bytes(&region));
        }
        bytes = MIN(bytes + tensor_bytes(item), MAX_ELEMENTS);
    }
    return bytes;
}

/* So are strings: the elements, and then their characters, each with a NUL after them. */
static int64_t strings_bytes(const Tensor *tensor, char *memory) {
    int64_t count = tensor_count(tensor), bytes = count * (int64_t)sizeof(fusel_string);
    for (int64_t i = 0; i < count; i++) {
        Bytes string = string_at(tensor->data, i);
        if (memory) {
            ((fusel_string *)memory)[i] = (fusel_string){memory + bytes, string.size};
            *(char *)mempcpy(memory + bytes, string.data, string.size) = '\0';
        }
        bytes = MIN(bytes + (int64_t)string.size + 1, MAX_ELEMENTS);
    }
    return bytes;
}

static fusel_tensor strings_type(const Tensor *tensor, void *memory) {
    fusel_tensor type = {memory, FUSEL_STRING, .rank = tensor->shape.rank};
    memcpy(type.shape, tensor->shape.dims, (size_t)type.rank * sizeof *type.shape);
    return type;
}

static bool allocate_piece(Course *course, int output, fusel_tensor type, int64_t bytes) {
    Error *error = &course->frame->error;
    const fusel_host *host = &course->caller;
    bytes = MAX(bytes, 1);
    if (!storage_check_limit(bytes, course->pool.limit, error)) return false;
    course->delivered[output] = host->allocate ? host->allocate(host->user, output, &type, (size_t)bytes)
                                               : storage_allocate(bytes, error);
    return course->delivered[output] ||
           error_set(error, FUSEL_NO_MEMORY, "the host has no memory for %" PRId64 " bytes", bytes);
}

static bool make_room_for_sequence(Course *course, int output, const Sequence *sequence) {
    Error *error = &course->frame->error;
    for (int64_t i = 0; i < sequence->count; i++)
        if (!value_is_tensor(&sequence->items[i]))
            return subject_fail(output_subject(course, output), error, FUSEL_INVALID,
                                "is a list whose item %" PRId64 " was never set, or is no tensor", i);
    if (sequence->count && sequence->items[0].tensor.dtype == FUSEL_STRING)
        return subject_fail(output_subject(course, output), error, FUSEL_UNSUPPORTED,
                            "is a list of string tensors");
    return allocate_piece(course, output,
                          (fusel_tensor){.dtype = FUSEL_SEQUENCE, .rank = 1, .shape = {sequence->count}},
                          sequence_bytes(sequence, NULL));
}

/* An output that the caller provides may be one of the inputs, which another result may still be. */
static bool make_room(Course *course, int output, Value *value, bool any_provided) {
    Error *error = &course->frame->error;
    Tensor tensor = value->tensor;
    report_growth(course, output, value);
    if (course->delivered[output] || stays_in_place(course, output, value)) return true;
    if (course->results[output].dtype && !value_is_tensor(value))
        return subject_fail(output_subject(course, output), error, FUSEL_INVALID,
                            "is memory for a tensor, and cannot take %s", value_kind_name(value));
    if (tensor.dtype == FUSEL_NOTHING) return true;
    if (tensor.dtype == FUSEL_STRING && !course->results[output].dtype)
        return allocate_piece(course, output, strings_type(&tensor, NULL), strings_bytes(&tensor, NULL));
    if (tensor.dtype == FUSEL_SEQUENCE) return make_room_for_sequence(course, output, value_sequence(value));
    if (any_provided && !value->block && !value_copy(&course->pool, &course->copies[output], &tensor))
        return false;
    if (!course->results[output].dtype) return allocate_output(course, output, tensor.dtype, &tensor.shape);
    return region_check_fits(output_region(course, output), tensor.dtype, &tensor.shape,
                             output_subject(course, output), error);
}

static bool write_output(Course *course, int output, const Value *value) {
    const Tensor *tensor = course->copies[output].block ? &course->copies[output].tensor : &value->tensor;
    const Region *region = output_region(course, output);
    Region from;
    if (!value_is_tensor(value) || tensor->dtype == FUSEL_STRING || stays_in_place(course, output, value) ||
        (tensor->data == region->start && region->dense))
        return true;
    region_dense(&from, (void *)tensor->data, tensor->dtype, &tensor->shape);
    if (value->lineage.capacity && !find_region(course, value, &from)) return false;
    return storage_transfer(region, &from, &course->frame->error);
}

static void describe_output(Course *course, int output, const Value *value) {
    fusel_tensor *result = &course->results[output];
    if (value->tensor.dtype == FUSEL_SEQUENCE)
        *result = (fusel_tensor){course->delivered[output], FUSEL_SEQUENCE, .rank = 1,
                                 .shape = {value_sequence(value)->count}};
    else if (value->tensor.dtype == FUSEL_NOTHING)
        *result = (fusel_tensor){.dtype = FUSEL_NOTHING};
    else if (value->tensor.dtype == FUSEL_STRING)
        *result = strings_type(&value->tensor, course->delivered[output]);
    else if (stays_in_place(course, output, value))
        *result = describe_value(course, value);
    else if (!result->dtype)
        region_to_tensor(output_region(course, output), result);
}

/* Nothing is written until every output has room. */
bool deliver_results(Course *course) {
    const Operands *results = &course->procedure->main.results;
    bool any_provided = false, ok = true;
    for (int i = 0; i < results->count; i++) any_provided |= course->results[i].dtype != FUSEL_NO_DTYPE;
    for (int i = 0; ok && i < results->count; i++)
        ok = make_room(course, i, operand_value(course, results, i), any_provided);
    for (int i = 0; ok && i < results->count; i++) {
        const Value *value = operand_value(course, results, i);
        if (value->tensor.dtype == FUSEL_STRING) strings_bytes(&value->tensor, course->delivered[i]);
        if (value->tensor.dtype == FUSEL_SEQUENCE)
            sequence_bytes(value_sequence(value), course->delivered[i]);
    }
    for (int i = 0; ok && i < results->count; i++)
        ok = write_output(course, i, operand_value(course, results, i));
    for (int i = 0; ok && i < results->count; i++)
        describe_output(course, i, operand_value(course, results, i));
    for (int i = 0; any_provided && i < results->count; i++) value_drop(&course->pool, &course->copies[i]);
    return ok;
}

void withdraw_results(Course *course) {
    for (int i = 0; !course->caller.allocate && i < course->procedure->main.results.count; i++)
        storage_free(course->delivered[i]);
}
