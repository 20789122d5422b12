"""The job's side of `stanch attach`. src/cli/commands/attach.c is the other."""

from __future__ import annotations

import _socket
import _thread
import contextlib
import os
import struct

from ._session import JOB, Session, guests, state

_listener: _socket.socket | None = None


def is_from_owner(connection: _socket.socket) -> bool:
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def read_folder(connection: _socket.socket) -> bytes:
    folder = b""
    while not folder.endswith(b"\0"):
        folder += connection.recv(4096) or b"\0"
    return folder[:-1]


def start_watching(connection: _socket.socket) -> Session:
    if not is_from_owner(connection):
        raise RuntimeError("only its owner may attach to it")
    folder = read_folder(connection)
    if not os.path.isdir(folder):
        raise RuntimeError("it cannot see the output folder; choose one that it shares with -o")
    if state():
        raise RuntimeError("Stanch is already watching it")
    return Session(JOB, folder)


def say(connection: _socket.socket, line: str) -> None:
    connection.sendall(f"{line}\n".encode(errors="replace"), _socket.MSG_NOSIGNAL)


def serve(connection: _socket.socket) -> None:
    """Watches until the other end stops writing, or dies, or the job has its own use for Stanch."""
    guests.add(connection)
    try:
        with contextlib.suppress(OSError):
            connection.settimeout(None)
            try:
                session = start_watching(connection)
            except (OSError, RuntimeError) as error:
                say(connection, str(error))
                return
            try:
                say(connection, "watching")
                connection.recv(1)
            finally:
                session.end()
            say(connection, "done")
    finally:
        guests.discard(connection)
        connection.close()


def accept(listener: _socket.socket) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        while True:
            descriptor, _address = listener._accept()  # type: ignore[attr-defined]
            _thread.start_new_thread(serve, (_socket.socket(fileno=descriptor),))


def listen() -> None:
    """Let `stanch attach` reach this process with no ptrace. Only the process's owner can.

    This starts a thread that waits on a local socket, and nothing is watched until then. A forked child must call it
    for itself.
    """
    global _listener
    if _listener:
        return
    listener = _socket.socket(_socket.AF_UNIX)
    listener.settimeout(None)
    listener.bind(f"\0stanch-job-{os.getpid()}")
    listener.listen()
    _listener = listener
    _thread.start_new_thread(accept, (listener,))


def close_in_child() -> None:
    global _listener
    if _listener:
        _listener.close()
    _listener = None


os.register_at_fork(after_in_child=close_in_child)
