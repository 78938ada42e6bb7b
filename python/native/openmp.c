/* Runs fusel's parallel work on an OpenMP runtime that the process has already loaded, since a second pool
 * would fight it for the cores. GNU's, LLVM's and Intel's all export GOMP_parallel. */
#include "native.h"

#include <dlfcn.h>

static struct {
    void (*parallel)(void (*member)(void *), void *argument, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*team_size)(void);
} openmp;

typedef struct OpenMpJob {
    fusel_work *work;
    void *argument;
    int wanted;
} OpenMpJob;

static void take_part(void *argument) {
    const OpenMpJob *job = argument;
    int worker = openmp.thread_number(), team = openmp.team_size();
    int workers = team < job->wanted ? team : job->wanted;
    if (worker < workers) job->work(job->argument, worker, workers);
}

/* The team is always the default one: libgomp ends the threads that a smaller team leaves out. */
static void run_on_team(void *Py_UNUSED(host), int wanted, fusel_work *work, void *argument) {
    if (wanted > 1)
        openmp.parallel(take_part, &(OpenMpJob){work, argument, wanted}, 0, 0);
    else
        work(argument, 0, 1);
}

fusel_status use_openmp_of(const char *library, fusel_options *options) {
    void *handle = openmp.parallel ? NULL : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) {
        openmp.thread_number = (int (*)(void))dlsym(handle, "omp_get_thread_num");
        openmp.team_size = (int (*)(void))dlsym(handle, "omp_get_num_threads");
        if (openmp.thread_number && openmp.team_size)
            openmp.parallel = (__typeof__(openmp.parallel))dlsym(handle, "GOMP_parallel");
    }
    return openmp.parallel ? fusel_options_set_parallel_for(options, run_on_team, NULL) : FUSEL_OK;
}
