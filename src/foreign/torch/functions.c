#include "foreign/torch/torch.h"

#include "base/text.h"

/* PyTorch wraps the step of every optimizer, the user's own included, in a function of optimizer.py. */
struct torch_function torch_function_of(const char *file, const char *function) {
    bool of_optimizer = strstr(file, "/torch/optim/") && !text_ends_with(file, "/lr_scheduler.py") &&
                        !text_ends_with(file, "/swa_utils.py");
    bool wraps_step = text_equal(function, "wrapper") && text_ends_with(file, "/optimizer.py");
    bool in_autograd = strstr(file, "/torch/autograd/") != NULL;
    bool of_module = text_ends_with(file, "/torch/nn/modules/module.py");
    bool makes_parameter = text_ends_with(file, "/torch/nn/parameter.py") && text_equal(function, "__new__");
    return (struct torch_function){
        .makes_optimizer = of_optimizer && text_equal(function, "__init__"),
        .steps_optimizer = of_optimizer && (text_equal(function, "step") || wraps_step),
        .in_autograd = in_autograd,
        .calls_engine = in_autograd && (text_ends_with(function, "backward") || text_equal(function, "grad")) &&
                        (text_ends_with(file, "/graph.py") || text_ends_with(file, "/__init__.py")),
        .calls_module = of_module,
        .builds_module = makes_parameter || (of_module && text_equal(function, "add_module")),
        .runs_forward = of_module && text_equal(function, "_call_impl"),
        .may_start_device = strstr(file, "/torch/cuda/") || strstr(file, "/torch/xpu/"),
    };
}
