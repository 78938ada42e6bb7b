#include "fuse/accesses.h"

bool next_access(const Nest *nest, LibraryCall *call, BufferAccess *access) {
    if (call) {
        int index = access->next++;
        if (index > call->operand_count) return false;
        access->writes = index == call->operand_count;
        access->buffer = access->writes ? &call->result : &call->operands[index].address.buffer;
        return true;
    }
    while (access->next < nest->steps.count) {
        Step *step = nest->steps.items[access->next++];
        if (!step->address.buffer) continue;
        access->step = step;
        access->buffer = &step->address.buffer;
        access->writes = step->kind == STEP_STORE;
        return true;
    }
    return false;
}
