#include "engines/native/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/thread_state.h"

#define WHITE_SPACE " \t\r\n"
#define LOG_NAME "compiler.log"

enum { QUOTED_BYTES = 1200, POLL_NANOSECONDS = 500000, YIELDING_POLL_NANOSECONDS = 20000000, NICEST = 19 };

const char *compiler_command(void) {
    const char *command = getenv("CC");
    return command && command[strspn(command, WHITE_SPACE)] ? command : "cc";
}

/* Appends the words of `text`, which white space separates. */
static bool words_split(Context *cx, CommandWords *words, const char *text) {
    while (*(text += strspn(text, WHITE_SPACE))) {
        size_t length = strcspn(text, WHITE_SPACE);
        char *word = context_string(cx, text, length);
        if (!word || !LIST_PUSH(cx, *words, word)) return false;
        text += length;
    }
    return true;
}

static bool is_executable(const char *path, struct stat *status) {
    return path && stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

/* The compiler runs in another folder. */
static char *absolute(Context *cx, const char *path) {
    char here[4096];
    if (*path == '/' || !getcwd(here, sizeof here)) return context_format(cx, "%s", path);
    return context_format(cx, "%s/%s", here, path);
}

/* The file that a shell would run, or NULL. */
static char *find_executable(Context *cx, const char *name, struct stat *status) {
    if (strchr(name, '/')) return is_executable(name, status) ? absolute(cx, name) : NULL;
    const char *folders = getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin";
    while (*(folders += strspn(folders, ":"))) {
        int length = (int)strcspn(folders, ":");
        const char *path = context_format(cx, "%.*s/%s", length, folders, name);
        if (is_executable(path, status)) return absolute(cx, path);
        folders += length;
    }
    return NULL;
}

static bool split_command(Context *cx, const char *command, CommandWords *words) {
    struct stat status;
    if (!strchr(command, '/') || !is_executable(command, &status)) return words_split(cx, words, command);
    char *path = context_format(cx, "%s", command); /* one word, even with spaces in it */
    return path && LIST_PUSH(cx, *words, path);
}

/* The compiler keeps its temporary files where it works, so it needs room on that disk alone. */
static bool list_settings(Context *cx, CommandWords *settings) {
    for (char **setting = environ; setting && *setting; setting++)
        if (strncmp(*setting, "TMPDIR=", strlen("TMPDIR=")) != 0 &&
            !LIST_PUSH(cx, *settings, context_format(cx, "%s", *setting)))
            return false;
    return LIST_PUSH(cx, *settings, "TMPDIR=.") && LIST_PUSH(cx, *settings, NULL);
}

bool compiler_find(Context *cx, Compiler *compiler) {
    *compiler = (Compiler){context_format(cx, "%s", compiler_command()), .identity = {.cx = cx}};
    if (!split_command(cx, compiler_command(), &compiler->command) || !list_settings(cx, &compiler->settings))
        return false;
    /* Every word counts, since the first may be a wrapper such as ccache. */
    for (int i = 0; i < compiler->command.count; i++) {
        char **word = &compiler->command.items[i];
        struct stat status;
        char *path = **word == '-' ? NULL : find_executable(cx, *word, &status);
        if (i == 0) compiler->program = path;
        if (path && strchr(*word, '/')) *word = path;
        text_print(&compiler->identity, "%s\n", *word);
        if (path)
            text_print(&compiler->identity, "%s %lld %lld.%ld\n", path, (long long)status.st_size,
                       (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
    if (compiler->program) return context_ok(cx);
    return error_set(cx->error, FUSEL_UNSUPPORTED,
                     "no C compiler: '%s' was not found. Install gcc or clang, or name one in CC; the "
                     "engine vm needs none",
                     compiler_command());
}

/* These return 0 or an error number. */

static int redirect(posix_spawn_file_actions_t *actions, const char *log) {
    int failure = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                                   S_IRUSR | S_IWUSR);
    return failure ? failure : posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
}

/* A host that blocks or ignores signals must not pass that on: the compiler waits for children too. A
 * build that can be interrupted is a process group, so that the compiler's own children can be stopped. */
static int set_attributes(posix_spawnattr_t *attributes) {
    sigset_t none, children;
    sigemptyset(&none);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    int failure = posix_spawnattr_setsigmask(attributes, &none);
    if (!failure) failure = posix_spawnattr_setsigdefault(attributes, &children);
    short flags =
        POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (interrupt_flag() ? POSIX_SPAWN_SETPGROUP : 0);
    return failure ? failure : posix_spawnattr_setflags(attributes, flags);
}

static int start(pid_t *child, char *const *words, char *const *settings, const char *log) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) return failure;
    failure = posix_spawnattr_init(&attributes);
    if (!failure) {
        failure = redirect(&actions, log);
        if (!failure) failure = set_attributes(&attributes);
        if (!failure) failure = posix_spawn(child, *words, &actions, &attributes, words, settings);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* A run waits for the slowest of its threads, so a compiler that shares a processor with one slows them all.
 * Its own children inherit the class, but for any that it has started by now. */
static void make_yield(pid_t child) {
    sched_setscheduler(child, SCHED_IDLE, &(struct sched_param){0});
    setpriority(PRIO_PGRP, (id_t)child, NICEST);
}

/* A host that reaps every child takes the status; the output file then tells how it went. */
static int wait_for(pid_t child, long poll_nanoseconds) {
    int status = 0;
    while (interrupt_flag() && !interrupt_pending()) {
        if (waitpid(child, &status, WNOHANG)) return status;
        nanosleep(&(struct timespec){.tv_nsec = poll_nanoseconds}, NULL);
    }
    if (interrupt_flag()) kill(-child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return status;
}

static bool fail_with_log(Context *cx, const Compiler *compiler, const char *log_path, int status) {
    if (interrupt_pending() || (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT))
        return error_set(cx->error, FUSEL_INTERRUPTED, "interrupted");
    File log;
    if (!file_read(cx, log_path, &log)) return false;
    return error_set(cx->error, FUSEL_UNSUPPORTED,
                     "the C compiler '%s' failed; the engine vm needs none%s%.*s", compiler->name,
                     log.bytes.size ? ". It said:\n" : "", (int)MIN(log.bytes.size, QUOTED_BYTES),
                     log.bytes.data);
}

bool compiler_run(Context *cx, const Compiler *compiler, const char *folder, const char *arguments,
                  const char *output) {
    /* Before glibc 2.29 a spawn cannot change the folder. The shell does that alone, and reads no word. */
    const char *first[] = {"/bin/sh", "-c", "CDPATH= cd -P -- \"$0\" && exec \"$@\"", folder,
                           compiler->program};
    CommandWords words = {0};
    for (int i = 0; i < COUNT_OF(first); i++)
        if (!LIST_PUSH(cx, words, (char *)first[i])) return false;
    for (int i = 1; i < compiler->command.count; i++)
        if (!LIST_PUSH(cx, words, compiler->command.items[i])) return false;
    const char *rest = context_format(cx, "%s -o %s", arguments, output);
    const char *output_path = context_format(cx, "%s/%s", folder, output);
    const char *log_path = context_format(cx, "%s/" LOG_NAME, folder);
    if (!context_ok(cx) || !words_split(cx, &words, rest) || !LIST_PUSH(cx, words, NULL)) return false;
    pid_t child;
    int failure = start(&child, words.items, compiler->settings.items, log_path);
    if (failure)
        return error_set(cx->error, failure == ENOMEM ? FUSEL_NO_MEMORY : FUSEL_UNSUPPORTED,
                         "cannot start the C compiler '%s': %s; the engine vm needs none", compiler->program,
                         strerror(failure));
    if (compiler->yields) make_yield(child);
    int status = wait_for(child, compiler->yields ? YIELDING_POLL_NANOSECONDS : POLL_NANOSECONDS);
    return (status == 0 && access(output_path, F_OK) == 0) || fail_with_log(cx, compiler, log_path, status);
}
