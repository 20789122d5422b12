/* The part of the live heap around some seeds, as counted things and the references among them. Private to this folder.
 *
 * A link is `sure` only if it is known to own. Whatever else a thing may own is found by scanning it, and is used only
 * to see what might be freed with it, never to call anything dead. */
#ifndef STANCH_AGENT_CONTAIN_CENSUS_H
#define STANCH_AGENT_CONTAIN_CENSUS_H

#include "foreign/cpython/cpython.h"

#include "base/map.h"
#include "foreign/torch/torch.h"

typedef uint32_t thing_id; /* 0 is none */

enum thing_kind {
    THING_PYTHON,
    THING_TENSOR,
    THING_STORAGE,
    THING_NODE,
    THING_OTHER, /* any other block, or what may be a Python object. It can only be scanned */
};

struct thing {
    uintptr_t address;
    uintptr_t control; /* a shared_ptr's control block, or 0 */
    uint32_t size;     /* 0 if it cannot be scanned */
    uint32_t count;    /* 0 for a block that has none */
    uint32_t weak;
    uint32_t sure;       /* links to it */
    uint32_t from_freed; /* links of any sort from what would be freed */
    uint32_t first_link; /* an index plus one */
    uint8_t kind;
    bool followed; /* its sure links are known */
    bool scanned;
    bool alive;
    bool freed;
    bool spared;
    bool is_hook;
};

enum link_sort {
    LINK_SURE,
    LINK_MAYBE,
    LINK_HALF, /* from an object to its own wrapper or back: it adds to no count, and yet the two live together */
};

struct link {
    thing_id from;
    thing_id to;
    uint32_t next;
    uint8_t sort;
};

struct census {
    const struct torch_layout *torch;
    mappings memory;
    VEC(struct thing) things;
    VEC(struct link) links;
    struct map thing_at;
    struct map sure_words; /* the addresses of the pointers that sure links stand for */
    id_vec waiting;
    bool incomplete;
};

static inline struct thing *census_thing(const struct census *census, thing_id id) { return &census->things.items[id]; }

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define census_each_link(item, census, id) \
    for (const struct link *item = census_link(census, census_thing(census, id)->first_link); item; \
         item = census_link(census, item->next))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const struct link *census_link(const struct census *census, uint32_t number) {
    return number ? &census->links.items[number - 1] : NULL;
}

/* census.c */
thing_id census_python(struct census *census, PyObject *object);
/* `control` is a shared_ptr's control block, or 0. Returns 0 for a null pointer and for the undefined tensor. */
thing_id census_native(struct census *census, uintptr_t address, uintptr_t control, enum thing_kind kind);
/* `word` is where the pointer lies, or 0. */
void census_link_to(struct census *census, thing_id from, thing_id to, enum link_sort sort, uintptr_t word);
/* Follows the sure links of all that is waiting, except into what is plainly the job's. */
void census_explore(struct census *census);
void census_follow(struct census *census, thing_id id);
void census_free(struct census *census);

/* torch_links.c */
void torch_links_of_wrapper(struct census *census, thing_id id, const struct wrapper_layout *layout);
void torch_links_of_native(struct census *census, thing_id id);

/* scanned_links.c */
void scanned_links_add(struct census *census, thing_id id);

#endif
