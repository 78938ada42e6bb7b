/* The system's C compiler. No shell reads its command. */
#ifndef FUSEL_ENGINES_NATIVE_COMPILER_H
#define FUSEL_ENGINES_NATIVE_COMPILER_H

#include "base/text.h"

typedef LIST(char *) CommandWords;

typedef struct Compiler {
    const char *name;               /* for messages */
    CommandWords command, settings; /* its environment, as it was when the compiler was found */
    const char *program;            /* the path of the first word */
    Text identity;                  /* changes when the command or an executable in it does */
    bool yields;                    /* it runs only on processors that have nothing else to do */
} Compiler;

/* $CC, or else "cc". */
const char *compiler_command(void);
bool compiler_find(Context *cx, Compiler *compiler);

/* Runs the compiler in `folder` and waits for it to write the file `output` there. On failure the error
 * quotes what it printed. */
bool compiler_run(Context *cx, const Compiler *compiler, const char *folder, const char *arguments,
                  const char *output);

#endif
