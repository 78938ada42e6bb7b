#include "codegen/paste.h"

#include <string.h>

#define QUOTED_INCLUDE "\n#include \""

/* What a file includes under an `#if` may have been left out the last time that it was pasted. */
static bool follows_condition(const char *text, const char *include) {
    const char *line = include;
    while (line > text && line[-1] != '\n') line--;
    return strncmp(line, "#if ", strlen("#if ")) == 0;
}

/* It recurses no deeper than there are files. */
static void paste_named(Unit *unit, const char *path, size_t length, bool again) {
    int index = 0;
    while (pasted_files[index].path &&
           (strncmp(pasted_files[index].path, path, length) != 0 || pasted_files[index].path[length]))
        index++;
    if (!pasted_files[index].path) {
        error_set(unit->text.cx->error, FUSEL_INTERNAL, "this build has no copy of %.*s", (int)length, path);
        return;
    }
    if (!again && (unit->pasted >> index & 1)) return;
    unit->pasted |= UINT64_C(1) << index;
    const char *rest = pasted_files[index].text;
    for (const char *include; (include = strstr(rest, QUOTED_INCLUDE));) {
        text_append(&unit->text, rest, (size_t)(include - rest) + 1);
        const char *name = include + strlen(QUOTED_INCLUDE);
        paste_named(unit, name, strcspn(name, "\""), again && follows_condition(rest, include));
        rest = name + strcspn(name, "\n");
    }
    text_put(&unit->text, rest);
    text_put(&unit->text, "\n");
}

void paste(Unit *unit, const char *path) {
    paste_named(unit, path, strlen(path), false);
}

void paste_again(Unit *unit, const char *path) {
    paste_named(unit, path, strlen(path), true);
}
