#include "support/scratch_folder.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

static Error error;
static Context context = {.error = &error};
static char *folder;
Context *const scratch = &context;

int scratch_enter(void **state) {
    (void)state;
    error_clear(&error);
    folder = context_format(scratch, "%s/scratch-XXXXXX", BUILD_DIR);
    return !mkdtemp(folder) || chdir(folder);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int scratch_leave(void **state) {
    (void)state;
    int failed = chdir(BUILD_DIR) || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    context_release(scratch);
    return failed;
}

void write_text(const char *path, const char *text) {
    assert_true(file_write(scratch, path, bytes_of_text(text)));
}

const char *read_text(const char *path) {
    File file;
    assert_true(file_read(scratch, path, &file));
    return context_string(scratch, file.bytes.data, file.bytes.size);
}

const char *list_folder(const char *path) {
    struct dirent **entries = NULL;
    Text names = {.cx = scratch};
    text_put(&names, "");
    for (int i = 0, count = scandir(path, &entries, NULL, alphasort); i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) text_print(&names, "%s ", name);
        free(entries[i]);
    }
    free(entries);
    return names.data;
}
