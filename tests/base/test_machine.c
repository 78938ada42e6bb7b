#include "base/machine.h"
#include "support/scratch_folder.h"

static void put(const char *folder, const char *name, const char *text) {
    assert_true(file_make_folder(scratch, folder));
    write_text(context_format(scratch, "%s/%s", folder, name), text);
}

static void assert_limits(int64_t processors, int64_t bytes) {
    CgroupLimits limits = cgroup_limits(".");
    assert_int_equal(limits.processors, processors);
    assert_int_equal(limits.bytes, bytes);
}

TEST(version_2_gives_the_tightest_limits_of_all_parents) {
    assert_limits(INT64_MAX, INT64_MAX);
    put("proc/self", "cgroup", "0::/pod/box\n");
    put("sys/fs/cgroup/pod/box", "cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pod/box", "memory.max", "max\n");
    put("sys/fs/cgroup/other", "memory.max", "1\n");
    assert_limits(INT64_MAX, INT64_MAX);
    put("sys/fs/cgroup/pod", "cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/pod/box", "memory.max", "8589934592\n");
    assert_limits(3, 8589934592);
    put("sys/fs/cgroup", "memory.max", "4096\n");
    assert_limits(3, 4096);
}

TEST(version_1_has_a_tree_for_each_controller) {
    put("proc/self", "cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/job:7\n3:memory:/docker/hidden\n0::/\n");
    put("sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu", "cpu.cfs_period_us", "100000\n");
    assert_limits(INT64_MAX, INT64_MAX);
    put("sys/fs/cgroup/cpu/job:7", "cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpu/job:7", "cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/memory", "memory.limit_in_bytes", "1048576\n");
    assert_limits(2, 1048576);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(version_2_gives_the_tightest_limits_of_all_parents),
        SCRATCH_TEST(version_1_has_a_tree_for_each_controller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
