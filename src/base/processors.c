/* How many processors this process may use: those of its affinity mask, within its cgroups' quotas. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/threads.h"

/* The text is empty if the file cannot be read. */
static void read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_MAX];
    text[0] = '\0';
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    ssize_t length = read(file, text, size - 1);
    text[MAX(length, 0)] = '\0';
    close(file);
}

/* No quota is written "max" or "-1". */
static int quota_processors(const char *quota_text, const char *period_text) {
    int64_t quota = strtoll(quota_text, NULL, 10), period = strtoll(period_text, NULL, 10);
    return quota > 0 && period > 0 ? (int)MIN(ceil_div(quota, period), MAX_THREADS) : MAX_THREADS;
}

static int cgroup_v1_limit(void) {
    char quota[32], period[32];
    read_text("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota, sizeof quota);
    read_text("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period, sizeof period);
    return quota_processors(quota, period);
}

/* The tightest quota from the process's own group up to the root. */
static int cgroup_v2_limit(void) {
    static const char root[] = "/sys/fs/cgroup";
    char groups[2048], folder[sizeof root + sizeof groups], text[64];
    read_text("/proc/self", "cgroup", groups, sizeof groups);
    const char *line = strstr(groups, "0::/"), *group = line ? line + strlen("0::") : "";
    snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(group, "\n"), group);
    int limit = MAX_THREADS;
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        read_text(folder, "cpu.max", text, sizeof text);
        int allowed = quota_processors(text, text + strcspn(text, " "));
        limit = MIN(limit, allowed);
    }
    return limit;
}

static int cgroup_limit(void) {
    static atomic_int limit;
    if (!limit) {
        int v1 = cgroup_v1_limit(), v2 = cgroup_v2_limit();
        limit = MIN(v1, v2);
    }
    return limit;
}

int threads_available(void) {
    cpu_set_t set;
    long count =
        sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    int limit = cgroup_limit();
    return (int)CLAMP(count, 1, limit);
}
