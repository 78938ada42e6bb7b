/* fusel run */
#include <ctype.h>

#include "base/map.h"
#include "base/string_tensor.h"
#include "base/text.h"
#include "base/thread_state.h"
#include "cli/interrupt.h"
#include "cli/job.h"
#include "cli/print.h"
#include "import/npy.h"
#include "runtime/model.h"

/* No separator is kept, so a name cannot lead out of the folder. */
static const char *output_path(Context *cx, const char *folder, const char *name) {
    Text path = {.cx = cx};
    text_print(&path, "%s/", folder);
    for (const char *at = name; *at; at++) {
        bool continues_character = (*at & 0xc0) == 0x80 && at > name && at[-1] & 0x80;
        bool kept = isalnum((unsigned char)*at) || strchr("_.-", *at);
        if (!continues_character) text_append(&path, kept ? at : "_", 1);
    }
    text_put(&path, ".npy");
    return context_ok(cx) ? path.data : NULL;
}

static bool spares_inputs(const Job *job, const char *path) {
    return file_check_not_read(job->cx, path, job->cx->error) &&
           file_check_not_read(&job->model->cx, path, job->cx->error);
}

/* One for each fetch. NULL on failure. */
static const char **output_paths(const Job *job) {
    Context *cx = job->cx;
    const char **paths = NEW_ARRAY(cx, const char *, job->fetches.count);
    Map names = {0};
    for (int i = 0; paths && i < job->fetches.count; i++) {
        const char *name = job->fetches.items[i], *path = output_path(cx, job->line->output_dir, name);
        if (!path || !spares_inputs(job, path)) return NULL;
        const char *other = map_get(&names, path, strlen(path));
        if (other && strcmp(other, name) != 0) {
            error_set(cx->error, FUSEL_INVALID,
                      "%s: '%s' and '%s' would both be saved as %s; fetch them in separate runs",
                      job->line->model, other, name, path);
            return NULL;
        }
        if (!map_put(cx, &names, path, strlen(path), (void *)name)) return NULL;
        paths[i] = path;
    }
    return paths;
}

/* It has no elements on failure. */
static Tensor output_tensor(const Job *job, int number) {
    Tensor output = tensor_from_public(&job->outputs[number]);
    if (output.dtype == FUSEL_STRING &&
        !(output.data = strings_to_handles(job->cx, output.data, shape_count(&output.shape))))
        output.shape = (Shape){1, {0}};
    return output;
}

static bool prepare_files(const Job *job, const char *const *paths, PendingFile **files,
                          const volatile int *interrupt) {
    OWN_THREAD_STATE(interrupt);
    for (int i = 0; i < job->fetches.count; i++) {
        Tensor output = output_tensor(job, i);
        /* Again, since a path such as new/../x.npy leads somewhere only once its folder is made. */
        files[i] = spares_inputs(job, paths[i]) ? npy_prepare(job->cx, paths[i], &output) : NULL;
        if (!files[i]) return false;
    }
    return true;
}

static bool save_variables(const Job *job) {
    return !job->line->save || succeeded(job->cx, fusel_model_save(job->model, job->line->save));
}

/* No file gets its name until all are written, and the variables are saved. */
static bool save_outputs(const Job *job, const char *const *paths, const volatile int *interrupt) {
    Context *cx = job->cx;
    PendingFile **files = NEW_ARRAY(cx, PendingFile *, job->fetches.count);
    bool ok =
        files && file_make_folder(cx, job->line->output_dir) && prepare_files(job, paths, files, interrupt);
    if (*interrupt) {
        error_clear(cx->error);
        return error_set(cx->error, FUSEL_INTERRUPTED, "interrupted; no file was written");
    }
    ok = ok && save_variables(job);
    for (int i = 0; ok && i < job->fetches.count; i++) ok = file_commit(cx, files[i]);
    return ok;
}

static void print_outputs(const Job *job) {
    for (int i = 0; i < job->fetches.count; i++) {
        Tensor output = output_tensor(job, i);
        print_type(job->fetches.items[i], &output);
        print_values(&output);
    }
}

bool command_run(Context *cx, const CommandLine *line) {
    Job *job = job_new(cx, line, NO_STAND_IN);
    const char **paths = job && line->output_dir ? output_paths(job) : NULL;
    if (!job || !context_ok(cx)) return false;
    const volatile int *interrupt = interrupt_catch();
    if (!job_run(job, interrupt)) return false;
    if (paths) return save_outputs(job, paths, interrupt);
    /* Before printing, which a closed pipe would end. */
    if (!save_variables(job)) return false;
    print_outputs(job);
    return true;
}
