/* A module whose tp_traverse, when a snapshot's child calls it, copies that process's status and mappings to files. */
#include <Python.h>
#include <fcntl.h>

static pid_t job;

static void copy(const char *from, const char *to) {
    char bytes[4096];
    int source = open(from, O_RDONLY);
    int target = open(to, O_WRONLY | O_CREAT | O_APPEND, 0600);
    for (ssize_t got; (got = read(source, bytes, sizeof(bytes))) > 0 && write(target, bytes, (size_t)got) == got;) {}
    close(source);
    close(target);
}

static int traverse(PyObject *module, visitproc visit, void *context) {
    (void)module, (void)visit, (void)context;
    if (getpid() == job) return 0;
    copy("/proc/self/status", "snapshots.status");
    copy("/proc/self/maps", "snapshots.maps");
    return 0;
}

PyMODINIT_FUNC PyInit_spy(void);

PyMODINIT_FUNC PyInit_spy(void) {
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "spy", .m_traverse = traverse};
    job = getpid();
    return PyModule_Create(&definition);
}
