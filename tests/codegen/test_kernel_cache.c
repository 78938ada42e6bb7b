/* The native engine's compiler call and disk cache. A process remembers its kernels, so each run is a child.
 */
#include <glob.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/cache/background.h"
#include "support/calls.h"
#include "support/scratch_folder.h"
#include "support/text_model.h"

#define FOLDER "cache/kernels"
#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, enter, scratch_leave)

enum { NOTHING_FAILED = 98, WRONG_RESULT = 99, MOST_ROWS = 300, RUNS_WORTH_A_BUILD = 5000 };

/* A compiler that counts its runs, and then does `afterwards`. */
static void install_compiler(const char *afterwards) {
    write_text(
        "counting-cc",
        context_format(scratch,
                       "#!/bin/sh\nulimit -S -f unlimited\nprintf x >>\"$1\"\nshift\ncc \"$@\" || exit\n%s\n",
                       afterwards));
    assert_int_equal(chmod("counting-cc", S_IRWXU), 0);
}

static int enter(void **state) {
    char here[4096];
    if (scratch_enter(state) || !getcwd(here, sizeof here)) return 1;
    install_compiler("");
    write_text("builds", "");
    setenv("CC", context_format(scratch, "./counting-cc %s/builds", here), 1);
    setenv("FUSEL_CACHE_DIR", "cache", 1);
    setenv("TMPDIR", here, 1);
    setenv("TOP", here, 1);
    return unsetenv("FUSEL_CACHE_BYTES");
}

static int builds(void) {
    return (int)strlen(read_text("builds"));
}

static volatile int interrupt;

/* Runs y = -x, and z = |w| of another shape: two kernels. Returns a status, or WRONG_RESULT. */
static int run_model(const char *node_name, int64_t length) {
    fusel_tensor type = {.dtype = FUSEL_FLOAT32, .rank = FUSEL_UNKNOWN};
    float values[MOST_ROWS];
    for (int i = 0; i < MOST_ROWS; i++) values[i] = (float)-i;
    fusel_tensor inputs[] = {{values, FUSEL_FLOAT32, .rank = 1, .shape = {length}},
                             {values, FUSEL_FLOAT32, .rank = 1, .shape = {5}}};
    fusel_tensor outputs[2] = {0};
    fusel_builder *builder;
    fusel_options *options;
    fusel_model *model;
    fusel_call *call;
    if (fusel_builder_new(&builder) || fusel_options_new(&options) ||
        fusel_options_set(options, "engine", "native"))
        return FUSEL_NO_MEMORY;
    fusel_build_input(builder, "x", &type);
    fusel_build_input(builder, "w", &type);
    fusel_build_node(builder, node_name, "neg", (const char *[]){"x", NULL});
    fusel_build_node(builder, "z", "abs", (const char *[]){"w", NULL});
    fusel_status status = fusel_builder_finish(builder, options, &model);
    if (!status)
        status = fusel_prepare(model, (const char *[]){"x", "w", NULL},
                               (const char *[]){node_name, "z", NULL}, NULL, &call);
    if (!status)
        status = fusel_run(call, inputs, outputs, &(fusel_host){sizeof(fusel_host), .interrupt = &interrupt});
    FILE *message = status ? fopen("message", "w") : NULL;
    if (status)
        return message && fputs(fusel_error(), message) >= 0 && !fclose(message) ? (int)status : WRONG_RESULT;
    bool right =
        ((float *)outputs[0].data)[length - 1] == (float)(length - 1) && ((float *)outputs[1].data)[4] == 4;
    return right ? FUSEL_OK : WRONG_RESULT;
}

static int run_once(void) {
    return run_model("y", 100);
}

static pid_t start(int (*work)(void)) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) _exit(work());
    return child;
}

/* Its exit code, or the negated signal. */
static int finish(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

#define assert_child(work, expected) assert_int_equal(finish(start(work)), expected)

/* How many paths match; `first` may be NULL. */
static int find(const char *pattern, const char **first) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    int count = (int)found.gl_pathc;
    if (count && first) *first = context_format(scratch, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

TEST(the_digest_is_sha_256) {
    Digest digest = digest_of((Bytes[]){LITERAL("a"), LITERAL("bc")}, 2);
    assert_string_equal(digest_text(&digest).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    digest = digest_of(&LITERAL("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"), 1);
    assert_string_equal(digest_text(&digest).text,
                        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

static int run_with_other_names_and_sizes(void) {
    return run_model("another name", 299);
}

TEST(one_build_serves_a_whole_plan_and_later_processes) {
    assert_child(run_once, FUSEL_OK);
    assert_child(run_with_other_names_and_sizes, FUSEL_OK);
    assert_int_equal(builds(), 1);
    const char *entry = NULL;
    assert_int_equal(find(FOLDER "/*", &entry), 2);
    struct stat folder, file;
    assert_true(!stat(FOLDER, &folder) && !stat(entry, &file));
    assert_int_equal((folder.st_mode | file.st_mode) & (S_IRWXG | S_IRWXO), 0);
}

static int run_again_without_the_disk(void) {
    int status = run_once();
    if (rename("cache", "moved") || unlink("counting-cc")) return WRONG_RESULT;
    return status ? status : run_with_other_names_and_sizes();
}

TEST(a_process_needs_nothing_for_a_body_that_it_knows) {
    assert_child(run_again_without_the_disk, FUSEL_OK);
    assert_int_equal(find("cache", NULL), 0);
}

TEST(another_compiler_or_instruction_set_builds_anew) {
    assert_child(run_once, FUSEL_OK);
    install_compiler("# a newer version");
    assert_child(run_once, FUSEL_OK);
    assert_int_equal(builds(), 2);
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || getenv("FUSEL_ISA")) return;
    setenv("FUSEL_ISA", "baseline", 1);
    assert_child(run_once, FUSEL_OK);
    unsetenv("FUSEL_ISA");
    assert_int_equal(builds(), 3);
#endif
}

TEST(concurrent_processes_share_a_cache) {
    pid_t children[6];
    for (int i = 0; i < COUNT_OF(children); i++) children[i] = start(run_once);
    for (int i = 0; i < COUNT_OF(children); i++) assert_int_equal(finish(children[i]), FUSEL_OK);
    int before = builds();
    assert_child(run_once, FUSEL_OK);
    assert_int_equal(builds(), before);
    assert_int_equal(find(FOLDER "/*", NULL), 2);
}

static void *run_in_a_thread(void *status) {
    *(int *)status = run_once();
    return NULL;
}

static int run_in_eight_threads(void) {
    pthread_t threads[8];
    int statuses[8], worst = FUSEL_OK;
    for (int i = 0; i < 8; i++)
        if (pthread_create(&threads[i], NULL, run_in_a_thread, &statuses[i])) return WRONG_RESULT;
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL), worst = MAX(worst, statuses[i]);
    return worst;
}

/* Two threads may take one kernel each. */
TEST(threads_build_a_kernel_once_and_all_hear_of_a_failure) {
    assert_child(run_in_eight_threads, FUSEL_OK);
    assert_in_range(builds(), 1, 2);
    write_text("counting-cc", "#!/bin/sh\nsleep 0.01\nexit 1\n");
    assert_int_equal(chmod("counting-cc", S_IRWXU), 0);
    assert_child(run_in_eight_threads, FUSEL_UNSUPPORTED);
}

/* The first build stalls in a child of the compiler. */
static pthread_t start_a_stalled_build(int *status) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_in_a_thread, status)) _exit(WRONG_RESULT);
    while (access("stalled", F_OK)) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return thread;
}

static int fork_and_interrupt_during_a_build(void) {
    alarm(60);
    int building = FUSEL_OK, waiting = FUSEL_OK;
    pthread_t builder = start_a_stalled_build(&building), waiter;
    if (finish(start(run_once)) || rename("cache", "moved") ||
        pthread_create(&waiter, NULL, run_in_a_thread, &waiting))
        return WRONG_RESULT;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    interrupt = 1;
    pthread_join(builder, NULL);
    pthread_join(waiter, NULL);
    interrupt = 0;
    return building == FUSEL_INTERRUPTED && waiting == FUSEL_INTERRUPTED ? run_once() : WRONG_RESULT;
}

TEST(a_build_holds_up_neither_a_fork_nor_an_interrupt) {
    install_compiler("[ -e $TOP/stalled ] || { touch $TOP/stalled; sleep 100; }");
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_child(fork_and_interrupt_during_a_build, FUSEL_OK);
    /* Every process of the build had the pipe open. */
    close(ends[1]);
    assert_int_equal(poll(&(struct pollfd){ends[0], .events = POLLIN}, 1, 30000), 1);
    close(ends[0]);
}

/* Sums rows of this length. */
static bool sum_rows(fusel_call *call, int64_t length, float sums[3]) {
    float values[3 * MOST_ROWS];
    for (int i = 0; i < 3 * MOST_ROWS; i++) values[i] = 1 / (float)(i + 3);
    return !fusel_run(call, &TENSOR(values, FLOAT32, 3, length), &TENSOR(sums, FLOAT32, 3), NULL);
}

/* The second build goes on only when the file "go" is there. */
static fusel_call *serve_until_a_build_is_held_up(float sums[3]) {
    alarm(300); /* that build takes only idle time, and other tests may leave little */
    fusel_options *options;
    if (fusel_options_new(&options) || fusel_options_set(options, "engine", "native")) return NULL;
    fusel_model *model =
        text_model("x = input float32[3,?]; one = const int32[] 1; y = Sum(x, one)", options);
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    if (!sum_rows(call, MOST_ROWS, sums) || builds() != 1) return NULL;
    for (int length = 2; length < 30; length++)
        if (!sum_rows(call, length, sums)) return NULL;
    wait_for_background_loads();
    if (builds() != 1) return NULL; /* none of those plans has been used enough */
    for (int i = 0; i < RUNS_WORTH_A_BUILD; i++)
        if (!sum_rows(call, 29, sums)) return NULL;
    while (builds() < 2) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return call;
}

static int serve_before_and_after_a_build(void) {
    float before[3], after[3];
    fusel_call *call = serve_until_a_build_is_held_up(before);
    write_text("go", "");
    wait_for_background_loads();
    return call && sum_rows(call, 29, after) && before[0] == after[0] && before[2] == after[2] ? FUSEL_OK
                                                                                               : WRONG_RESULT;
}

static void leave_at_once(void) {
    _exit(FUSEL_OK);
}

static int exit_during_a_build(void) {
    atexit(leave_at_once); /* after fusel's handler, and before any look for leaks */
    if (serve_until_a_build_is_held_up((float[3]){0})) exit(WRONG_RESULT);
    return WRONG_RESULT;
}

TEST(only_a_calls_first_run_waits_for_the_compiler) {
    install_compiler("while [ $(cat $TOP/builds) != x -a ! -e $TOP/go ]; do sleep 0.01; done\n"
                     "cut -d' ' -f41 /proc/$$/stat >>$TOP/classes");
    assert_child(exit_during_a_build, FUSEL_OK);
    assert_int_equal(find(FOLDER "/*", NULL), 1);
    setenv("FUSEL_CACHE_DIR", "other", 1);
    write_text("builds", "");
    write_text("classes", "");
    assert_child(serve_before_and_after_a_build, FUSEL_OK);
    assert_string_equal(read_text("classes"),
                        context_format(scratch, "%d\n%d\n", sched_getscheduler(0), SCHED_IDLE));
    assert_int_equal(builds(), 2);
    assert_int_equal(find("other/kernels/*", NULL), 2);
}

TEST(a_damaged_entry_is_built_again) {
    assert_child(run_once, FUSEL_OK);
    for (int damage = 0; damage < 3; damage++) {
        const char *path = NULL;
        File entry;
        assert_true(find(FOLDER "/*", &path) && file_read(scratch, path, &entry));
        char *bytes = context_copy(scratch, entry.bytes.data, entry.bytes.size, 1);
        if (damage == 0) bytes[entry.bytes.size / 2] ^= 1;
        /* In place, since the entries of one build are links to one file. */
        FILE *file = fopen(path, "w");
        fwrite(bytes, 1, damage == 0 ? entry.bytes.size : damage == 1 ? 5000 : 0, file);
        assert_int_equal(fclose(file), 0);
        assert_child(run_once, FUSEL_OK);
        assert_child(run_once, FUSEL_OK);
        assert_int_equal(builds(), 2 + damage);
    }
}

static int run_until_a_file_is_large(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = 1 << 20;
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return run_once();
}

TEST(a_kill_during_a_write_leaves_no_entry) {
    install_compiler("truncate -s 2M kernels.so");
    signal(SIGXFSZ, SIG_DFL);
    assert_child(run_until_a_file_is_large, -SIGXFSZ);
    const char *left = NULL;
    int left_count = find(FOLDER "/*", NULL);
    assert_int_equal(find(FOLDER "/fusel-work-*", &left), left_count);
    /* What it left goes once it is clearly abandoned. */
    assert_int_equal(utimes(left, (struct timeval[]){{1, 0}, {1, 0}}), 0);
    assert_child(run_once, FUSEL_OK);
    assert_int_equal(builds(), 2);
    assert_int_equal(find(FOLDER "/fusel-work-*", NULL), left_count - 1);
}

/* So that permissions hold for root too. */
static int run_without_privileges(void) {
    struct __user_cap_data_struct none[2] = {{0}};
    syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none);
    return run_once();
}

TEST(a_read_only_cache_is_read_and_not_needed) {
    assert_true(!mkdir("cache", S_IRWXU) && !mkdir(FOLDER, S_IRUSR | S_IXUSR));
    assert_child(run_without_privileges, FUSEL_OK);
    assert_string_equal(list_folder(FOLDER), "");
    assert_int_equal(find("fusel-work-*", NULL), 0);
    chmod(FOLDER, S_IRWXU);
    assert_child(run_once, FUSEL_OK);
    chmod(FOLDER, S_IRUSR | S_IXUSR);
    assert_child(run_without_privileges, FUSEL_OK);
    chmod(FOLDER, S_IRWXU);
    assert_int_equal(builds(), 2);
}

static int run_with_a_quota(void) {
    signal(SIGXFSZ, SIG_IGN);
    return run_until_a_file_is_large();
}

TEST(a_cache_that_is_full_missing_or_runs_no_code_is_not_needed) {
    install_compiler("case $PWD in */cache/*) echo no space left; exit 1; esac");
    assert_child(run_once, FUSEL_OK);
    install_compiler("case $PWD in */cache/*) echo rubbish >kernels.so; esac");
    assert_child(run_once, FUSEL_OK);
    int entries = find(FOLDER "/*", NULL);
    install_compiler("truncate -s 2M kernels.so");
    assert_child(run_with_a_quota, FUSEL_OK);
    assert_int_equal(find(FOLDER "/*", NULL), entries);
    setenv("FUSEL_CACHE_DIR", "builds/is-a-file", 1);
    assert_child(run_once, FUSEL_OK);
    assert_int_equal(find("fusel-work-*", NULL), 0);
}

TEST(a_build_in_the_cache_needs_no_other_disk) {
    install_compiler("touch $TMPDIR/object.o");
    setenv("TMPDIR", "builds/is-a-file", 1);
    assert_child(run_once, FUSEL_OK);
    setenv("FUSEL_CACHE_DIR", "builds/is-a-file", 1);
    assert_child(run_once, FUSEL_UNSUPPORTED);
    assert_contains(read_text("message"), "builds/is-a-file cannot be written");
}

TEST(a_folder_that_others_can_write_is_not_trusted) {
    assert_child(run_once, FUSEL_OK);
    chmod(FOLDER, S_IRWXU | S_IRWXO);
    assert_child(run_once, FUSEL_OK);
    assert_int_equal(builds(), 2);
}

static bool has(const DiskCache *cache, Digest key) {
    CacheEntry entry;
    return disk_cache_find(scratch, cache, &key, &entry);
}

TEST(the_entries_unused_for_longest_make_room) {
    static const char contents[1000];
    Digest keys[3] = {{{1}}, {{2}}, {{3}}};
    DiskCache cache;
    setenv("FUSEL_CACHE_BYTES", "2500", 1);
    assert_true(disk_cache_open(scratch, &cache));
    for (int i = 0; i < 2; i++) {
        disk_cache_store(scratch, &cache, &keys[i], 1, (Bytes){contents, sizeof contents});
        const char *path = context_format(scratch, FOLDER "/%s", digest_text(&keys[i]).text);
        assert_int_equal(utimes(path, (struct timeval[]){{i + 1, 0}, {i + 1, 0}}), 0);
    }
    assert_true(has(&cache, keys[0]));
    disk_cache_store(scratch, &cache, &keys[2], 1, (Bytes){contents, sizeof contents});
    assert_true(has(&cache, keys[0]) && !has(&cache, keys[1]) && has(&cache, keys[2]));

    /* A whole entry under the wrong name is not that name's. */
    const char *third = context_format(scratch, FOLDER "/%s", digest_text(&keys[2]).text);
    assert_int_equal(rename(third, context_format(scratch, FOLDER "/%s", digest_text(&keys[1]).text)), 0);
    assert_false(has(&cache, keys[1]));
    setenv("FUSEL_CACHE_BYTES", "much", 1);
    assert_false(disk_cache_open(scratch, &cache));
    assert_scratch_error(FUSEL_MISUSE, "FUSEL_CACHE_BYTES is 'much'");
}

static void assert_compiler_refused(const char *part) {
    assert_child(run_once, FUSEL_UNSUPPORTED);
    assert_contains(read_text("message"), part);
    assert_contains(read_text("message"), "the engine vm needs no");
    assert_string_equal(list_folder(FOLDER), "");
}

TEST(a_missing_or_failing_compiler_is_named) {
    install_compiler("echo out of ink; exit 1");
    assert_compiler_refused("out of ink");
    install_compiler("echo rubbish >kernels.so");
    assert_compiler_refused("cannot load");
    setenv("CC", "no-such-compiler -O1", 1);
    assert_compiler_refused("no C compiler: 'no-such-compiler -O1' was not found");
    setenv("CC", "true;touch ran", 1);
    assert_compiler_refused("no C compiler");
    assert_int_equal(find("ran", NULL), 0);
}

static int64_t allowed_allocations;

static int run_short_of_memory(void) {
    memory_fail_after(allowed_allocations);
    int status = run_once();
    if (memory_fail_after(-1) >= 0) return status ? WRONG_RESULT : NOTHING_FAILED;
    return status == FUSEL_NO_MEMORY ? run_once() : status;
}

/* Each attempt has a fresh process and an empty cache, until one needs no more memory than it may have. */
TEST(any_allocation_may_fail) {
    int status = FUSEL_OK;
    for (allowed_allocations = 0; status == FUSEL_OK; allowed_allocations++) {
        setenv("FUSEL_CACHE_DIR", context_format(scratch, "cache%d", (int)allowed_allocations), 1);
        status = finish(start(run_short_of_memory));
    }
    assert_int_equal(status, NOTHING_FAILED);
    assert_int_equal(find("cache*/kernels/fusel-work-*", NULL), 0);
}

static int run_in_a_host_that_ignores_children(void) {
    signal(SIGCHLD, SIG_IGN);
    return run_once();
}

TEST(a_host_may_ignore_its_children) {
    assert_child(run_in_a_host_that_ignores_children, FUSEL_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_is_sha_256),
        CACHE_TEST(one_build_serves_a_whole_plan_and_later_processes),
        CACHE_TEST(a_process_needs_nothing_for_a_body_that_it_knows),
        CACHE_TEST(another_compiler_or_instruction_set_builds_anew),
        CACHE_TEST(concurrent_processes_share_a_cache),
        CACHE_TEST(threads_build_a_kernel_once_and_all_hear_of_a_failure),
        CACHE_TEST(a_build_holds_up_neither_a_fork_nor_an_interrupt),
        CACHE_TEST(only_a_calls_first_run_waits_for_the_compiler),
        CACHE_TEST(a_damaged_entry_is_built_again),
        CACHE_TEST(a_kill_during_a_write_leaves_no_entry),
        CACHE_TEST(a_read_only_cache_is_read_and_not_needed),
        CACHE_TEST(a_cache_that_is_full_missing_or_runs_no_code_is_not_needed),
        CACHE_TEST(a_build_in_the_cache_needs_no_other_disk),
        CACHE_TEST(a_folder_that_others_can_write_is_not_trusted),
        CACHE_TEST(the_entries_unused_for_longest_make_room),
        CACHE_TEST(a_missing_or_failing_compiler_is_named),
        CACHE_TEST(any_allocation_may_fail),
        CACHE_TEST(a_host_may_ignore_its_children),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
