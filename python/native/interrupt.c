/* Ctrl-C during a run. Python's own handler only takes effect once the run is over, so ours stands before
 * it. It stays there between runs, since putting it in and out takes as long as a small run. */
#include "native.h"

#include <pthread.h>
#include <signal.h>

static PyObject *get_handler, *default_handler;
static unsigned long main_thread;
static struct sigaction displaced;
static volatile int pressed;

static void follow_fork(void) {
    main_thread = PyThread_get_thread_ident();
}

bool interrupt_start(void) {
    pthread_atfork(NULL, NULL, follow_fork);
    PyObject *signal = PyImport_ImportModule("_signal");
    get_handler = signal ? PyObject_GetAttrString(signal, "getsignal") : NULL;
    default_handler = get_handler ? PyObject_GetAttrString(signal, "default_int_handler") : NULL;
    PyObject *threading = default_handler ? PyImport_ImportModule("threading") : NULL;
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *identity = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (identity) main_thread = PyLong_AsUnsignedLong(identity);
    Py_XDECREF(identity);
    Py_XDECREF(thread);
    Py_XDECREF(threading);
    Py_XDECREF(signal);
    return !PyErr_Occurred();
}

static void note_press(int number, siginfo_t *details, void *context) {
    pressed = 1;
    if (displaced.sa_flags & SA_SIGINFO)
        displaced.sa_sigaction(number, details, context);
    else
        displaced.sa_handler(number);
}

/* A program with a handler of its own may want the run to finish. */
static bool would_raise(void) {
    PyObject *handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    if (!handler) PyErr_Clear();
    bool is_default = handler == default_handler;
    Py_XDECREF(handler);
    return is_default;
}

/* Ours goes only before the handler that it first met, since a later one may pass the signal on to ours. */
static bool stand_before(const struct sigaction *current) {
    if (current->sa_handler == SIG_DFL || current->sa_handler == SIG_IGN || !would_raise()) return false;
    if (displaced.sa_handler && displaced.sa_handler != current->sa_handler) return false;
    displaced = *current;
    struct sigaction ours = *current;
    ours.sa_sigaction = note_press;
    ours.sa_flags |= SA_SIGINFO;
    return sigaction(SIGINT, &ours, NULL) == 0;
}

bool interrupt_arm(const volatile int **flag) {
    struct sigaction current;
    *flag = NULL;
    if (PyThread_get_thread_ident() != main_thread || sigaction(SIGINT, NULL, &current)) return true;
    if (current.sa_sigaction == note_press || stand_before(&current)) *flag = &pressed;
    pressed = 0;
    return PyErr_CheckSignals() == 0;
}
