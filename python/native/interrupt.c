/* Ctrl-C during a run. Python's own handler only takes effect once the run is over, so ours stands in. */
#include "native.h"

#include <signal.h>

static PyObject *get_handler, *default_handler;
static unsigned long main_thread;
static struct sigaction displaced;
static volatile int pressed;

bool interrupt_start(void) {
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

static void note_press(int Py_UNUSED(number)) {
    pressed = 1;
}

/* A program with a handler of its own may want the run to finish. */
static bool would_raise(void) {
    if (PyThread_get_thread_ident() != main_thread) return false;
    PyObject *handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    if (!handler) PyErr_Clear();
    bool is_default = handler == default_handler;
    Py_XDECREF(handler);
    return is_default;
}

const volatile int *interrupt_arm(void) {
    if (!would_raise()) return NULL;
    pressed = 0;
    struct sigaction ours = {.sa_handler = note_press, .sa_flags = SA_RESTART | SA_ONSTACK};
    return sigaction(SIGINT, &ours, &displaced) == 0 ? &pressed : NULL;
}

bool interrupt_disarm(void) {
    sigaction(SIGINT, &displaced, NULL);
    return pressed;
}
