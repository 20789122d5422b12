/* Calls an object's tp_traverse, which in an extension may crash or never end. */
#include "heap/python_walk.h"

/* PyTorch reports a few references that it only borrows. */
enum { VISITS_UNCHECKED = 1 << 16, SPARE_VISITS = 64 };

static struct map hung_types;

struct traversal {
    PyObject *object;
    visitproc visit;
    void *context;
    size_t visits;
    PyObject *watched;
    Py_ssize_t repeats;
};

/* One that goes round in a circle soon reports some object more often than that is referred to. */
static int pass_on(PyObject *target, void *argument) {
    struct traversal *traversal = argument;
    guard_leave_extension();
    size_t visits = ++traversal->visits;
    if (visits >= VISITS_UNCHECKED && target) {
        if (!(visits & (visits - 1))) {
            traversal->watched = target;
            traversal->repeats = 0;
        }
        if (target == traversal->watched && ++traversal->repeats > target->ob_refcnt + SPARE_VISITS) guard_give_up();
    }
    int answer = traversal->visit(target, traversal->context);
    guard_enter_extension(target != NULL);
    return answer;
}

static void traverse(struct walk *walk, const void *argument) {
    (void)walk;
    struct traversal *traversal = *(struct traversal *const *)argument;
    guard_enter_extension(true);
    traversal->object->ob_type->tp_traverse(traversal->object, pass_on, traversal);
    guard_leave_extension();
}

bool traverse_object(struct walk *walk, struct found_object found, visitproc visit, void *context) {
    struct traversal *traversal = &(struct traversal){.object = found.object, .visit = visit, .context = context};
    uintptr_t type = (uintptr_t)found.object->ob_type;
    enum guard_outcome outcome =
        map_get(&hung_types, type) ? GUARD_HUNG : guard_attempt(walk, traverse, (const void *)&traversal);
    if (outcome == GUARD_RETURNED) return true;
    if (outcome == GUARD_HUNG) *map_slot(&hung_types, type) = 1;
    walk_node(walk, found.node)->flags |= outcome == GUARD_HUNG ? NODE_HUNG : NODE_CRASHED;
    walk->graph->unreadable++;
    return false;
}
