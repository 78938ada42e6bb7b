/* Where the system forbids executable memory, the vm carries on with the same bits. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engines/vm/vm.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

static bool forbidden;
static int requests;

/* Takes the place of the C library's, and refuses as SELinux or systemd's MemoryDenyWriteExecute would. */
int mprotect(void *addr, size_t len, int prot) {
    requests += (prot & PROT_EXEC) != 0;
    if (!forbidden || !(prot & PROT_EXEC)) return (int)syscall(SYS_mprotect, addr, len, prot);
    errno = EACCES;
    return -1;
}

GRAPH_TEST(a_refusal_changes_no_bit_and_is_remembered) {
    Node *x = op_with_scalar(graph, PRIM_MUL, INPUT(300, 45), 0.37);
    int slot = case_output(test, op_softmax(graph, x, AXIS(1)));
    const Schedule *schedule = schedule_graph(graph, target_vm());
    void *allowed[MAX_CASE_SLOTS], *refused[MAX_CASE_SLOTS];
    Isa isa;
    assert_true(isa_choose(&isa, &test->error) && schedule &&
                case_run(test, schedule, &vm_engine, 2, allowed));
    assert_int_equal(requests, vm_has_machine_code(isa));
    forbidden = true;
    for (int round = 0; round < 2; round++) {
        assert_true(case_run(test, schedule, &vm_engine, 2, refused));
        assert_memory_equal(refused[slot], allowed[slot], (size_t)node_bytes(x));
        assert_int_equal(requests, 2 * vm_has_machine_code(isa));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_refusal_changes_no_bit_and_is_remembered)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
