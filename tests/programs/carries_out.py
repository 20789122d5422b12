"""Runs a script with no Stanch, and as its work ends drops exactly the references that a report's first finding names.

Usage: carries_out.py REPORT SCRIPT [ARGUMENT...], with PYTHONMALLOC=malloc. Each process that gets so far writes the
bytes that this freed to freed.PID.
"""

import ctypes
import dis
import gc
import json
import multiprocessing
import os
import re
import runpy
import signal
import sys
import threading
import traceback
import types
from pathlib import Path


class Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ["arena", "a", "b", "c", "mapped", "d", "e", "used", "f", "g"]]


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Mallinfo


def live_bytes():
    while gc.collect():
        pass
    # Stanch cannot see the blocks of Arrow's allocator, and gives its resident pages.
    if "pyarrow" in sys.modules and not finding["proved"]:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
        return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    shared = re.findall(r"^(\w+)-(\w+) rw-s ", Path("/proc/self/maps").read_text(), re.MULTILINE)
    heap = libc.mallinfo2()
    return heap.used + heap.mapped + sum(int(end, 16) - int(start, 16) for start, end in shared)


def fits(thing, hop):
    word = hop["object"].split()[0]
    return isinstance(thing, type) if word == "class" else type(thing).__name__ == word


def follow(thing, hop):
    """All that the hop's reference can mean."""
    via = hop["via"]
    if isinstance(thing, types.FrameType) and hop.get("via_kind") == "local":
        return [thing.f_locals.get(via)]
    if hop.get("via_kind") == "captured":
        return [
            cell.cell_contents for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or []) if name == via
        ]
    if hop.get("via_kind") or via == "_modules":
        name, _, key = via.partition("['")
        value = getattr(thing, name, None)
        return [value[key[:-2]] if key else value]
    if via[1:-1].isdigit():
        return list(thing._modules.values())
    if isinstance(thing, dict):
        return list(thing if via == "[key]" else thing.values())
    return [thing.cell_contents] if isinstance(thing, types.CellType) else gc.get_referents(thing)


def find_holders(holder, frame):
    """Where the report says that there are several like it, they are those of that name in any layer."""
    path = holder["path"]
    kind, _, name = path[0]["object"].rpartition(" ")
    frames = [caller for caller, _ in traceback.walk_stack(frame) if caller.f_code.co_name == name]
    things = frames[:1] if kind == "running function" else [sys.modules[name]]
    model = None
    for hop, after in zip(path, [*path[1:], None]):
        if hop.get("lets_go"):
            return list({id(thing): thing for thing in things}.values()), hop
        if holder["instances"] > 1 and hasattr(things[0], "_parameters") and hop["via"] != "_modules":
            model = things[0] if model is None else model
            things = list(model.modules())
        things = [child for thing in things for child in follow(thing, hop) if fits(child, after)]
        assert things, hop
    raise LookupError(f"no hop lets go: {path}")


def let_go(thing, hop):
    if hop["via"] == "grad_fn":
        torch = sys.modules["torch"]
        torch.utils.swap_tensors(thing, thing.detach())
    elif isinstance(thing, types.FrameType):
        thing.f_locals[hop["via"]] = None
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(thing), 0)
    elif hop.get("via_kind") == "captured":
        thing.__closure__[thing.__code__.co_freevars.index(hop["via"])].cell_contents = None
    elif hop.get("via_kind"):
        setattr(thing, hop["via"], None)
    elif hasattr(thing, "cache_clear"):
        thing.cache_clear()
    else:
        thing.clear()


def carry_out(found, frame):
    before = live_bytes()
    for things, hop in found:
        while things:
            let_go(things.pop(), hop)
    frame.f_locals  # noqa: B018 - it brings the frame's copy of its variables up to date
    Path(f"freed.{os.getpid()}").write_text(str(before - live_bytes()))


def has_returned(frame, event):
    """A coroutine has this event at each await too."""
    return event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def trace_until_the_end(finding, script):
    """The paths are followed as the function at their start returns, or else the script, or the thread or worker whose
    state it is. The references are dropped as the outermost of the script's functions around that one returns."""
    roots = [holder["path"][0]["object"] for holder in finding["holders"]]
    function = next((root.split()[-1] for root in roots if root.startswith("running function")), "<module>")
    if any(hop["object"] == "_local" for hop in finding["path"]):
        function = "Thread.run"
    if all("loader" in process["role"].lower() for process in finding["processes"]):
        function = "_worker_loop"
    is_scripts = function == "<module>" or f"def {function}(" in Path(script).read_text()
    found = []

    def at_end(frame, event, _):
        if has_returned(frame, event):
            carry_out(found, frame)
        return at_end

    def at_return(frame, event, _):
        if has_returned(frame, event):
            # A loader ends a worker that is slow to leave.
            if function == "_worker_loop":
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            found[:] = [find_holders(holder, frame) for holder in finding["holders"]]
            callers = [caller for caller, _ in traceback.walk_stack(frame) if caller.f_code.co_filename == script]
            last = next((caller for caller in reversed(callers) if caller.f_code.co_name != "<module>"), frame)
            if last is frame or multiprocessing.parent_process():
                carry_out(found, frame)
            else:
                last.f_trace_lines, last.f_trace = False, at_end
        return at_return

    def at_call(frame, *_):
        code = frame.f_code
        if function in (code.co_name, code.co_qualname) and (code.co_filename == script or not is_scripts):
            if function == "<module>" and frame.f_back.f_code.co_filename == script:
                return None
            frame.f_trace_lines = False
            return at_return
        return None

    threading.settrace(at_call)
    sys.settrace(at_call)


if __name__ == "__main__":
    report, *sys.argv = sys.argv[1:]
    finding = json.loads(Path(report).read_text())["findings"][0]
    trace_until_the_end(finding, sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
