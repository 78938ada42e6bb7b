/* Lays out a thread's scratch. A room is given out again once its last instruction has run, so that the
 * values of a tile keep to few lines of the cache. */
#include "base/memory.h"
#include "base/numbers.h"
#include "engines/vm/compiler.h"

/* The smallest of the rooms so far that is free at `instruction` and large enough, or NULL. */
static Room **find_vacancy(Room **tenants, int count, const Room *room, int instruction) {
    Room **best = NULL;
    for (Room **tenant = tenants; tenant < tenants + count; tenant++) {
        bool fits = (*tenant)->last_use < instruction && (*tenant)->bytes >= room->bytes;
        if (fits && (!best || (*tenant)->bytes < (*best)->bytes)) best = tenant;
    }
    return best;
}

static bool place_rooms(VmCompiler *compiler, int64_t *bytes) {
    const RoomUse *uses = compiler->room_uses.items;
    int use_count = compiler->room_uses.count, tenant_count = 0;
    Room **tenants = NEW_ARRAY(compiler->work, Room *, use_count); /* the latest of each shared piece */
    if (!tenants) return false;
    for (int i = 0; i < use_count; i++) {
        uses[i].room->lasting |= uses[i].instruction < 0;
        uses[i].room->last_use = uses[i].instruction;
    }
    for (int i = 0; i < use_count; i++) {
        Room *room = uses[i].room;
        if (!room->placed) {
            Room **vacancy =
                room->lasting ? NULL : find_vacancy(tenants, tenant_count, room, uses[i].instruction);
            room->offset = vacancy ? (*vacancy)->offset : *bytes;
            room->placed = true;
            if (vacancy) {
                room->bytes = (*vacancy)->bytes;
                *vacancy = room;
            } else {
                *bytes += room->bytes;
                if (!room->lasting) tenants[tenant_count++] = room;
            }
        }
        uses[i].access->offset += room->offset;
    }
    return true;
}

bool lay_out_scratch(VmCompiler *compiler) {
    Code *code = compiler->code;
    int64_t accesses = 0, block_bytes = (int64_t)sizeof(float) * block_length(compiler);
    for (int section = 0; section < SECTION_COUNT; section++)
        for (int i = 0; i < code->sections[section].count; i++)
            accesses = MAX(accesses, code->sections[section].items[i].access_count);
    if (!place_rooms(compiler, &code->bounce_offset)) return false;
    code->bases_offset = code->bounce_offset + accesses * block_bytes;
    /* There are bases for two tiles, and a chain has its operands bounced too. */
    code->operands_offset =
        code->bases_offset + (FIRST_TRACK + code->tracks.count) * 2 * (int64_t)sizeof(char *);
    code->scratch_bytes =
        code->operands_offset + 2 * round_up(accesses, POINTER_GROUP) * (int64_t)sizeof(char *);
    return true;
}
