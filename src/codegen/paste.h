/* Source files of fusel's own that generated code needs, built into the library as text.
 * cmake/parts/paste.cmake lists them. */
#ifndef FUSEL_CODEGEN_PASTE_H
#define FUSEL_CODEGEN_PASTE_H

#include "base/text.h"

typedef struct PastedFile {
    const char *path; /* as an #include names it */
    const char *text;
} PastedFile;

/* Ends with a NULL path. */
extern const PastedFile pasted_files[];
/* Stands for all of their text in a cache key. */
extern const char pasted_files_digest[];

/* A translation unit in the making. Starts as `(Unit){.text = {.cx = cx}}`. */
typedef struct Unit {
    Text text;
    uint64_t pasted; /* bit i: it has pasted_files[i] */
} Unit;

/* Appends the file unless it is there already, with each file that it includes in quotes in its place. */
void paste(Unit *unit, const char *path);
/* For a file that is meant to be included more than once. */
void paste_again(Unit *unit, const char *path);

#endif
