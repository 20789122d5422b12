#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "diagnose/finding.h"
#include "report/styled_text.h"

/* clang-format off */
static const struct explanation {
    const char *summary;
    const char *example; /* lines of code */
    const char *evidence;
    const char *remedy;
} explanations[KIND_COUNT] = {
    [KIND_GROWTH] = {
        "something that is still in use keeps getting larger",
        "history = []\n"
        "for batch in loader:\n"
        "    history.append(model(batch))",
        "The memory can be reached from a root: a module, a running function, a thread or a C++ static. Stanch "
        "shows the path that most of it shares, and marks where the paths of different steps join. It cannot know "
        "whether you meant to keep the memory. A cache with no declared bound that has not filled by the end of the run "
        "looks the same.",
        "Start at the hop marked \"grows\". Keep less (item(), detach(), a clone of a small view), keep it for less "
        "long (clear it, remove hooks), or bound it. If it is intended, list it in a --suppressions file.",
    },
    [KIND_GRAPH_CHAIN] = {
        "one live tensor's autograd history keeps growing",
        "total = 0\n"
        "for batch in loader:\n"
        "    total += loss_of(batch)",
        "A tensor computed from one that requires grad keeps the graph that made it. If each step's value is "
        "computed from the last, the graph reaches back to the first step. backward() frees the saved tensors of "
        "the nodes that it visits, but never the nodes.",
        "Cut the chain where the path enters it: add loss.item(), call detach() on state that is carried over, or "
        "update under torch.no_grad().",
    },
    [KIND_UNBREAKABLE_CYCLE] = {
        "dead objects keep one another alive, and Python's collector will never free them",
        "x = torch.randn(512, 512, requires_grad=True)\n"
        "(x * x).sum().backward(create_graph=True)",
        "Every reference that these objects count comes from among themselves, so the program cannot reach them. At "
        "least one link is in C++, or in a type with no tp_traverse, so the collector takes it for a reference "
        "from outside. Calling gc.collect() does not help.",
        "Remove the link marked \"closes the cycle\": store a detached tensor or a weak reference, or clear it "
        "after use. If it is made in a library, the finding has what a bug report needs.",
    },
    [KIND_COLLECTABLE_CYCLE] = {
        "dead objects hold memory until Python's collector happens to run",
        "def embed(batch):\n"
        "    outputs = []\n"
        "    def visit(node):\n"
        "        outputs.append(model(node))\n"
        "        for child in node.children:\n"
        "            visit(child)\n"
        "    visit(batch)",
        "The collector can free this cycle, but it runs after a number of Python objects have been made, and knows "
        "nothing of a tensor's size. Memory therefore rises in a saw-tooth. The rate is that between collections, "
        "and the peak is the most that waited at once. Stanch works this out without running the collector.",
        "Remove the link marked \"closes the cycle\", and the memory is freed at once. Until then, gc.collect() "
        "every few steps bounds it.",
    },
    [KIND_LOST_REFERENCE] = {
        "an object's reference count is higher than the references that exist",
        "return Py_BuildValue(\"O\", new_tensor);  /* \"N\" would hand it over */",
        "Stanch searches all of memory for references to the object, and finds fewer than it counts, for objects "
        "from step after step. Native code took a reference and forgot it. The stacks show who made the object, "
        "which need not be who lost the reference.",
        "No Python code can free the object. Look for a missing Py_DECREF in the extension that makes it or is "
        "passed it, above all on error paths, or try a newer release of that library.",
    },
    [KIND_NATIVE_LEAK] = {
        "nothing points to a native block, so it and whatever it holds are never freed",
        "char *data = malloc(size);\n"
        "return PyMemoryView_FromMemory(data, size, PyBUF_WRITE);",
        "No word in any live block, static or stack points to the block. It has no count to confirm this, so the "
        "finding is never marked as proved: a pointer that is stored in a disguised form would be missed.",
        "Free the block in the code that the native stack shows, or hand it to an owner that will.",
    },
    [KIND_OPEN_SCOPE] = {
        "something was begun, and its end was skipped",
        "try:\n"
        "    with torch.cuda.graph(graph):\n"
        "        model(batch).sum().item()\n"
        "except RuntimeError:\n"
        "    graph = None",
        "When a CUDA graph capture fails, some releases of PyTorch throw before they tell the allocator that it is "
        "over. Reserved memory then grows while allocated memory stays flat, and the process may abort much later. "
        "Stanch reports a capture that was still open when the run ended, and never one that was ended late. Native "
        "code can have its own begins and ends checked in the same way, with stanch.h.",
        "Remove the cause of the first exception, or use a release of PyTorch that ends a failed capture. In your own "
        "code, end the scope on every path.",
    },
    [KIND_FORK_HAZARD] = {
        "a forked child frees, or can free, its parent's dead buffers",
        "for epoch in range(epochs):\n"
        "    for batch in DataLoader(data, num_workers=2):\n"
        "        step_that_leaves_a_cycle(batch)",
        "A child that is forked while dead cycles wait for the collector gets a copy of them, and its own collector "
        "then runs their deleters. For host memory that is only wasted work. For a GPU buffer it is a CUDA error, "
        "because the child does not own the device. The finding is proved if Stanch saw children free such buffers.",
        "Remove the cycle, which is reported just before. Until then, call gc.collect() before each fork, or start "
        "workers with spawn or forkserver, or keep them with persistent_workers=True.",
    },
};
/* clang-format on */

static void add_list(struct page *page) {
    for (enum kind kind = KIND_GROWTH; kind < KIND_COUNT; kind++) {
        page_add(page, BOLD, "%-19s", kind_name(kind));
        page_add_paragraph(page, explanations[kind].summary);
    }
}

static void add_explanation(enum kind kind, struct page *page) {
    const struct explanation *explanation = &explanations[kind];
    page_add(page, BOLD, "%s: %s", kind_name(kind), explanation->summary);
    page_end_line(page);
    page_end_line(page);
    for (const char *line = explanation->example; line; line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL) {
        page_add(page, CYAN, "    %.*s", (int)strcspn(line, "\n"), line);
        page_end_line(page);
    }
    page_end_line(page);
    page_add_paragraph(page, explanation->evidence);
    page_end_line(page);
    page_add_paragraph(page, explanation->remedy);
}

int explain_command(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    cli_next_option(argc, argv, ":h", options,
                    "usage: stanch explain [KIND]\n\nDescribes a kind of finding, or lists the kinds.\n");
    if (argc > optind + 1) return CLI_FAIL("explain takes one kind at a time");
    struct page page = {.colour = page_wants_colour(STDOUT_FILENO)};
    if (argc == optind) {
        add_list(&page);
    } else if (kind_named(argv[optind]) == KIND_COUNT) {
        return CLI_FAIL("%s is no kind of finding; `stanch explain` lists them", argv[optind]);
    } else {
        add_explanation(kind_named(argv[optind]), &page);
    }
    return cli_write(NULL, &page.text) ? 0 : STATUS_FAILED;
}
