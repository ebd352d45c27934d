/* Binds rdmapulse.h. ctypes and cffi release the interpreter's lock around each call, and a loop could then wait
 * milliseconds to get it back. This keeps the lock, which also makes it safe to close a ring from another thread. */
#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "include/rdmapulse.h"

typedef struct {
  PyObject base;
  rdmapulse_loop loop;
  rdmapulse_recorder recorder;
} Ring;

/* Takes any integer, such as one of NumPy's. It returns 0 with an exception set for anything else. */
static int read_nanoseconds(PyObject *object, void *into) {
  PyObject *integer = PyNumber_Index(object);
  if (!integer) {
    PyErr_Format(PyExc_TypeError, "%R is no whole number of nanoseconds; take times from time.monotonic_ns()", object);
    return 0;
  }
  const rdmapulse_u64 value = PyLong_AsUnsignedLongLong(integer);
  Py_DECREF(integer);
  if (value == ~0ull && PyErr_Occurred()) {
    PyErr_Format(PyExc_ValueError, "%R is out of range; give nanoseconds from 0 to 2**64 - 1", object);
    return 0;
  }
  *(rdmapulse_u64 *)into = value;
  return 1;
}

static PyObject *ring_open(PyObject *self, PyObject *arguments) {
  Ring *ring = (Ring *)self;
  const char *name, *gpu_uuid;
  rdmapulse_u64 period_ns, deadline_ns;
  Py_ssize_t uuid_bytes;
  int is_mps_client;
  if (!PyArg_ParseTuple(arguments, "sO&O&y#p", &name, read_nanoseconds, &period_ns, read_nanoseconds, &deadline_ns,
                        &gpu_uuid, &uuid_bytes, &is_mps_client))
    return NULL;
  if (ring->loop.ring) return PyLong_FromLong(EBUSY);
  const int error = rdmapulse_open_on_gpu(&ring->loop, name, period_ns, deadline_ns, uuid_bytes == 16 ? gpu_uuid : NULL,
                                          is_mps_client);
  ring->recorder = rdmapulse_attach(ring->loop.ring);
  return PyLong_FromLong(error);
}

static PyObject *ring_record(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  Ring *ring = (Ring *)self;
  rdmapulse_u64 start_ns, end_ns = RDMAPULSE_NO_REPLY;
  if (count != 2) return PyErr_Format(PyExc_TypeError, "record() takes the start and the end of a cycle");
  if (!read_nanoseconds(arguments[0], &start_ns)) return NULL;
  if (arguments[1] != Py_None && !read_nanoseconds(arguments[1], &end_ns)) return NULL;
  if (!ring->recorder.ring) return PyErr_Format(PyExc_ValueError, "the loop has been closed");
  rdmapulse_record(&ring->recorder, start_ns, end_ns);
  Py_RETURN_NONE;
}

static PyObject *ring_memory(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  const rdmapulse_loop *loop = &((Ring *)self)->loop;
  return Py_BuildValue("Nn", PyLong_FromVoidPtr(loop->ring), (Py_ssize_t)loop->bytes);
}

static void close_if_open(Ring *ring) {
  /* A ring that was never opened has 0 as its file, and that is the standard input. */
  if (ring->loop.ring) rdmapulse_close(&ring->loop);
  ring->recorder = rdmapulse_attach(NULL);
}

static PyObject *ring_close(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  close_if_open((Ring *)self);
  Py_RETURN_NONE;
}

static void ring_free(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  close_if_open((Ring *)self);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"open", ring_open, METH_VARARGS, NULL},
    {"record", (PyCFunction)(void (*)(void))ring_record, METH_FASTCALL, NULL},
    {"memory", ring_memory, METH_NOARGS, NULL},
    {"close", ring_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, ring_free}, {0, NULL}};
static PyType_Spec ring_type = {"rdmapulse._ring.Ring", sizeof(Ring), 0, Py_TPFLAGS_DEFAULT, slots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rdmapulse._ring", .m_size = -1};

PyMODINIT_FUNC PyInit__ring(void) {
  PyObject *module = PyModule_Create(&definition);
  PyObject *type = module ? PyType_FromSpec(&ring_type) : NULL;
  if (!type || PyModule_AddObjectRef(module, "Ring", type)) Py_CLEAR(module);
  Py_XDECREF(type);
  return module;
}
