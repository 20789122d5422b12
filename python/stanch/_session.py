"""A stretch of this process's life that the agent watches, and the way to its diagnosis."""

from __future__ import annotations

import _socket
import _thread
import atexit
import contextlib
import importlib.machinery
import itertools
import os
import sys

# These are bound now, since a test may mock them.
from json import loads
from os import listdir
from shutil import rmtree
from subprocess import PIPE, Popen
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

# Under `stanch run`, the agent at work may be that of another installation. It reads its own records best.
_running = getattr(sys, "_stanch_step", None)
PACKAGE = os.fsdecode(getattr(_running, "__self__", None) or os.path.dirname(os.path.abspath(__file__)))
# As in src/agent/core/agent.h.
JOB, CHECK, COUNT = range(3)
OPEN_FILE = b"session.open"

if TYPE_CHECKING:
    from . import _agent as agent
else:
    _library = f"{PACKAGE}/libstanch_agent_{sys.version_info.major}.{sys.version_info.minor}.so"
    if not os.path.exists(_library) or "free-threading" in sys.version:
        raise ImportError(f"the Stanch in {PACKAGE} has no agent for Python {sys.version.partition(' (')[0]}")
    _loader = importlib.machinery.ExtensionFileLoader("stanch._agent", _library)
    agent = _loader.create_module(importlib.machinery.ModuleSpec(_loader.name, _loader, origin=_loader.path))

__all__ = [
    "CHECK",
    "COUNT",
    "JOB",
    "Session",
    "agent",
    "answer",
    "guests",
    "in_fresh_thread",
    "make_room",
    "state",
    "stay_on",
]

_turn = _thread.RLock()
_numbers = itertools.count(1)
_has_met_torch = False
#: By process, since a forked child must leave its parent's alone.
_spare_folders: dict[int, bytes] = {}
#: The connections of `stanch attach`. A guest's session ends when there is no more to read from its connection.
guests: set[_socket.socket] = set()


class State(NamedTuple):
    folder: bytes
    name: str
    mode: int
    late: bool


def state() -> State | None:
    """What the agent is recording, if it is on."""
    now = agent.state()
    return State(*now) if now else None


def take_turn() -> bool:
    """The job's own use of Stanch comes first, and ends a guest's. Returns False if another thread has the turn."""
    while True:
        leaving = list(guests)
        for connection in leaving:
            with contextlib.suppress(OSError):
                connection.shutdown(_socket.SHUT_RD)
        if _turn.acquire(timeout=0.01):
            return True
        if not leaving and not guests:
            return False


def make_room() -> None:
    if guests and take_turn():
        _turn.release()


def forget_guests_in_child() -> None:
    """The thread that has a guest's turn is not in the child."""
    global _turn
    if guests:
        _turn = _thread.RLock()
    while guests:
        guests.pop().close()


os.register_at_fork(after_in_child=forget_guests_in_child)


def in_fresh_thread(work: Callable[[], None]) -> None:
    errors: list[BaseException] = []
    done = _thread.allocate_lock()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
        done.release()

    done.acquire()
    _thread.start_new_thread(run, ())
    done.acquire()
    if errors:
        raise errors.pop()


def adopt_device_blocks() -> None:
    cuda = sys.modules.get("torch.cuda")
    if not cuda or not getattr(cuda, "_initialized", False):
        return
    # Only the caching allocator can list its blocks.
    with contextlib.suppress(RuntimeError):
        for segment in cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    agent.adopt(address, block["size"], segment["device"])
                address += block["size"]


def begin(folder: bytes, name: str, mode: int) -> None:
    """The agent calibrates as it begins, which must be out of reach of this thread's modes and pack hooks."""
    global _has_met_torch
    if "torch" in sys.modules and not _has_met_torch:
        _has_met_torch = True
        in_fresh_thread(lambda: agent.begin(folder, name, mode))
    else:
        agent.begin(folder, name, mode)


def stay_on() -> None:
    """Leaves the hooks in between sessions, for a caller that has many."""
    make_room()
    if not state():
        begin(b"", "", COUNT)


def notebook_cells() -> bytes:
    """The file name, number and text of each cell that IPython has compiled, as src/diagnose/cells.h takes them."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    compiler = getattr(shell, "compile", None)
    strings: list[str] = []
    for file, number in list(getattr(compiler, "_filename_map", {}).items()):
        strings += file, f"cell {number}", "".join(sys.modules["linecache"].getlines(file))
    return b"".join(string.replace("\0", " ").encode(errors="replace") + b"\0" for string in strings)


def answer(*question: str | bytes) -> Any:
    with Popen([f"{PACKAGE}/_stanch", "_answer", *question], stdin=PIPE, stdout=PIPE, stderr=PIPE) as command:
        try:
            out, err = command.communicate(notebook_cells())
        finally:
            command.kill()
    if command.returncode or not out:
        raise RuntimeError(err.decode(errors="replace").strip() or "stanch: the diagnosis was killed")
    return loads(out)


def take_folder() -> bytes:
    spare = _spare_folders.pop(os.getpid(), b"")
    return spare if os.path.isdir(spare) else os.fsencode(mkdtemp(prefix="stanch-"))


def give_back_folder(folder: bytes) -> None:
    """To remove one can take longer than a test does, so a caller that stays on keeps an empty one for the next."""
    with contextlib.suppress(OSError):
        if state() and os.getpid() not in _spare_folders and not listdir(folder):
            _spare_folders[os.getpid()] = folder
            return
    rmtree(folder, ignore_errors=True)


@atexit.register
def remove_spare_folder() -> None:
    if spare := _spare_folders.pop(os.getpid(), None):
        rmtree(spare, ignore_errors=True)


class Session:
    """One inside another shares its folder, so that the outer one is judged on both."""

    #: How many have traced so far. A count that one of them interrupts is lost.
    traced = 0

    def __init__(self, mode: int, folder: bytes = b"") -> None:
        """Only a guest brings a folder."""
        if not (_turn.acquire(blocking=False) if folder else take_turn()):
            raise RuntimeError("Stanch is already checking or watching from another thread")
        Session.traced += mode != COUNT
        self.pid = os.getpid()
        self.outer = outer = state()
        shared = outer if outer and (outer.mode != COUNT or not outer.late) else None
        self.is_temporary = not shared and not folder
        self.name = f"{shared.name if shared else ''}{self.pid}.{next(_numbers)}/"
        self.marker = b""
        self.folder = b""
        try:
            self.folder = shared.folder if shared else folder or take_folder()
            if not shared and mode == JOB:
                self.marker = os.path.join(self.folder, OPEN_FILE)
                open(self.marker, "x").close()
            if outer:
                agent.end(False)
            begin(self.folder, self.name, mode)
            if not shared and mode != COUNT:
                adopt_device_blocks()
        except BaseException:
            self.end()
            self.discard()
            raise

    def end(self, scopes_are_due: bool = False) -> bool:
        """Returns whether a scope was left open."""
        try:
            return agent.end(scopes_are_due)
        finally:
            try:
                if self.outer:
                    agent.begin(*self.outer[:3])
                else:
                    agent.pause()
            finally:
                # At exit, this may not be the thread that began it.
                with contextlib.suppress(RuntimeError):
                    _turn.release()
                if self.marker and self.pid == os.getpid():
                    with contextlib.suppress(OSError):
                        os.unlink(self.marker)

    def diagnose(self, *details: float | str) -> Any:
        return answer("report", self.folder, self.name, *map(str, details))

    def discard(self) -> None:
        if self.is_temporary and self.folder and self.pid == os.getpid():
            give_back_folder(self.folder)
