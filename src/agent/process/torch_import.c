#include "foreign/cpython/cpython.h"

#include "agent/ledger/ledger.h"

#include "agent/peak/peak_watch.h"
#include "agent/process/torch_import.h"
#include "agent/stacks/stacks.h"
#include "base/text.h"
#include "foreign/torch/torch.h"
#include "record/facts.h"

static bool tried;

static bool torch_is_imported(void) {
    PyObject *spec = cpython_global("torch", "__spec__");
    if (!spec || !cpython_global("torch", "_C")) return false;
    PyObject *initializing = PyObject_GetAttrString(spec, "_initializing");
    PyErr_Clear();
    Py_XDECREF(initializing);
    return initializing != Py_True;
}

static void note_version(void) {
    char version[64] = "unknown";
    PyObject *string = cpython_global("torch.version", "__version__");
    if (string) cpython_text(string, version, sizeof(version));
    recording_set_fact(FACT_TORCH, version);
}

static size_t block_size(uintptr_t address) {
    struct live_block block = address % sizeof(void *) ? (struct live_block){0} : shadow_get(address);
    return block.site ? block.size : 0;
}

static bool measure_layout(void) {
    byte_vec source = {0};
    mappings memory = {0};
    char problem[256] = "could not read _probe.py or /proc/self/maps";
    bool undisturbed = true;
    if (agent_read_probe("_probe.py", &source, &memory)) {
        struct probe probe = {(const char *)source.items, &memory, block_size};
        undisturbed = torch_calibrate(&probe, &agent.torch, problem, sizeof(problem));
    }
    recording_set_fact(FACT_CALIBRATION, agent.torch.complete ? CALIBRATED : problem);
    vec_free(&source);
    vec_free(&memory);
    return undisturbed;
}

/* The process group's two methods are C++, so this runs none of the job's code. */
static bool note_from_group(PyObject *group, const char *method, const char *key) {
    PyObject *number = PyObject_CallMethod(group, method, NULL);
    long value = number ? PyLong_AsLong(number) : -1;
    char digits[24];
    TEXT_SET(digits, "%ld", value);
    if (value >= 0) recording_set_fact(key, digits);
    Py_XDECREF(number);
    PyErr_Clear();
    return value >= 0;
}

/* Ranks that a job starts by itself, as with torch.multiprocessing.spawn, have no RANK in their environment. */
static void note_rank(void) {
    static bool noted;
    if (noted) return;
    const char *module = "torch.distributed.distributed_c10d";
    PyObject *world = cpython_global(module, "_world");
    PyObject *group = cpython_global(module, "_default_pg");
    group = world ? PyObject_GetAttrString(world, "_default_pg") : (Py_XINCREF(group), group);
    PyErr_Clear();
    if (group && group != Py_None && note_from_group(group, "rank", FACT_RANK) &&
        note_from_group(group, "size", FACT_RANKS))
        noted = true;
    Py_XDECREF(group);
}

bool torch_import_look(void) {
    note_rank();
    if (tried) return tensor_uses_look();
    if (!torch_is_imported()) return true;
    tried = true;
    note_version();
    stacks_run_own_script(true);
    bool undisturbed = measure_layout() && tensor_uses_look();
    stacks_run_own_script(false);
    return undisturbed;
}
