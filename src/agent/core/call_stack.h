/* A call stack as the agent knows it. agent/stacks makes them, and agent/steps reads them. */
#ifndef STANCH_AGENT_CORE_CALL_STACK_H
#define STANCH_AGENT_CORE_CALL_STACK_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_LOOPS_PER_STACK = 6, FIRST_DOUBTS = UINT8_MAX - 1, LASTING_DOUBTS = UINT8_MAX };

/* What an allocation under a stack says about the job's models. Every stack has the last without saying so. */
enum model_sign { MODEL_SIGN_MADE = 1 << 0, MODEL_SIGN_USED = 1 << 1, MODEL_SIGN_ANY = 1 << 2 };

/* A stack spelled out from the outermost frame in: for each frame its loops, and then its instruction. */
struct token {
    const void *code;
    int32_t offset; /* for a loop, of its start; negative where it says nothing about order */
    bool is_loop;
    bool called_once; /* one run of the caller's instruction makes at most one such frame */
};

/* What every allocation reads comes first. */
struct stack {
    uint32_t site;
    uint32_t pooled_site;        /* 0 where small objects are not tracked */
    const struct token *tokens;  /* NULL in a library's import, or with no Python frame */
    const void *optimizer_step;  /* the code of the outermost frame that is an optimizer's step */
    const struct stack *follows; /* one from which a move to this says nothing of any loop; atomic */
    uint64_t positions;          /* a hash of nothing but its frames' instructions; atomic */
    uint8_t token_count;
    uint8_t loop_count;
    /* How many more times all frames are read when only the innermost is known not to have moved. It stays at its most
     * once another stack has been found behind that frame. */
    uint8_t doubts;
    uint8_t model_signs;
    bool has_iterators;
    bool is_users;
    bool in_main; /* under the user's main(), or a coroutine that asyncio runs */
    bool makes_optimizer;
    bool runs_backward; /* which allocates layer after layer under this one stack */
    bool calls_engine;  /* its innermost frame waits for autograd's engine */
    bool under_engine;  /* or an outer one does */
    struct {
        struct loop *loop;
        uint32_t way; /* a hash of the tokens before it */
        uint8_t token;
        uint8_t depth;     /* how many frames out it is */
        uint8_t iterators; /* its own is the last of so many in that frame; 0 if it has none, or is not near */
    } loops[MOST_LOOPS_PER_STACK];
    uint64_t optimizer_caller; /* tells apart the places that call the step */
    uint32_t elsewhere;        /* the latest answer of sites_in_space, and its space */
};

/* For a stack with no loops whose blocks are the job's work all the same. */
extern const struct token no_tokens[1];

#endif
