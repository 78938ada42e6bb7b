#include "base/machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/threads.h"

/* Cgroups */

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

/* The number in a file's first or second word. No limit is written "max" or "-1". */
static int64_t read_limit(const char *folder, const char *name, bool second) {
    char text[64];
    read_text(folder, name, text, sizeof text);
    int64_t limit = strtoll(text + (second ? strcspn(text, " ") : 0), NULL, 10);
    return limit > 0 ? limit : INT64_MAX;
}

static void tighten(CgroupLimits *limits, const char *folder, bool unified) {
    int64_t bytes = read_limit(folder, unified ? "memory.max" : "memory.limit_in_bytes", false);
    int64_t quota = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", false);
    int64_t period = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    limits->bytes = MIN(limits->bytes, bytes);
    if (quota < INT64_MAX) limits->processors = MIN(limits->processors, ceil_div(quota, period));
}

/* A container may see its own group at the top, under no name: the folders that are missing set no limit. */
static void tighten_upwards(CgroupLimits *limits, const char *root, const char *controllers,
                            const char *group) {
    char folder[PATH_MAX];
    size_t top = (size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controllers);
    if (top + strlen(group) >= sizeof folder) return;
    memcpy(folder + top, group, strlen(group) + 1);
    for (; strlen(folder) >= top; *strrchr(folder, '/') = '\0') tighten(limits, folder, !*controllers);
}

/* Each line is "number:controllers:group", with no controllers in version 2. */
CgroupLimits cgroup_limits(const char *root) {
    CgroupLimits limits = {INT64_MAX, INT64_MAX};
    char lines[8192];
    read_text(root, "proc/self/cgroup", lines, sizeof lines);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line) continue;
        for (const char *controller; (controller = strsep(&controllers, ","));)
            if (!*controller || strcmp(controller, "cpu") == 0 || strcmp(controller, "memory") == 0)
                tighten_upwards(&limits, root, controller, line);
    }
    return limits;
}

static CgroupLimits own_limits;

static void read_own_limits(void) {
    own_limits = cgroup_limits("");
}

static CgroupLimits limits_of_process(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_limits);
    return own_limits;
}

int64_t machine_memory(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES), limit = limits_of_process().bytes;
    return pages > 0 ? MIN(pages * sysconf(_SC_PAGESIZE), limit) : limit;
}

/* Affinity */

static int find_openmp(struct dl_phdr_info *library, size_t size __attribute__((unused)), void *path) {
    const char *name = library->dlpi_name;
    if (!strstr(name, "/libgomp") && !strstr(name, "/libomp") && !strstr(name, "/libiomp")) return 0;
    return snprintf(path, PATH_MAX, "%s", name);
}

/* When it is told to bind, OpenMP binds the thread that loads it. Its places are what that thread had. */
static void add_openmp_places(cpu_set_t *processors) {
    char path[PATH_MAX];
    bool binds = getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
                 getenv("KMP_AFFINITY");
    void *openmp = binds && dl_iterate_phdr(find_openmp, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!openmp) return;
    int (*count_places)(void) = (int (*)(void))dlsym(openmp, "omp_get_num_places");
    int (*count_members)(int) = (int (*)(int))dlsym(openmp, "omp_get_place_num_procs");
    void (*list_members)(int, int *) = (void (*)(int, int *))dlsym(openmp, "omp_get_place_proc_ids");
    for (int place = count_places && count_members && list_members ? count_places() : 0; place--;) {
        int members[CPU_SETSIZE], count = count_members(place);
        if (count > CPU_SETSIZE) continue;
        list_members(place, members);
        for (int i = 0; i < count; i++) CPU_SET((size_t)members[i], processors);
    }
    dlclose(openmp);
}

bool machine_affinity(cpu_set_t *processors) {
    cpu_set_t first_thread;
    if (sched_getaffinity(0, sizeof *processors, processors)) return false;
    if (sched_getaffinity(getpid(), sizeof first_thread, &first_thread) == 0)
        CPU_OR(processors, processors, &first_thread);
    add_openmp_places(processors);
    return true;
}

int threads_available(void) {
    cpu_set_t processors;
    int64_t count = machine_affinity(&processors) ? CPU_COUNT(&processors) : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t limit = limits_of_process().processors;
    return (int)CLAMP(MIN(count, limit), 1, MAX_THREADS);
}
