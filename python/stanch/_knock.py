"""`stanch attach` has a job run this text, with the address to connect to as `__name__`, and the folder of its own
Stanch as `__file__`. It must not raise."""

import _socket
import _thread
import sys


def import_stanch(folder: str) -> None:
    """The job's own comes first, since the job may use it. One from outside adds nothing to sys.path."""
    from importlib.util import find_spec, module_from_spec, spec_from_file_location

    own = sys.modules["stanch"].__spec__ if "stanch" in sys.modules else find_spec("stanch")
    # A folder of that name is no installation.
    spec = None if own and own.origin else spec_from_file_location("stanch", f"{folder}/__init__.py")
    if spec and spec.loader:
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules["stanch"] = module


def knock(address: str, folder: str) -> None:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(None)
        connection.connect(f"\0{address}")
        try:
            import_stanch(folder)
            from stanch._attach import serve
        except Exception as error:
            connection.send(
                f"it cannot load Stanch ({error}); install Stanch in its environment\n".encode(errors="replace")
            )
        else:
            serve(connection)
    except OSError:
        pass
    finally:
        connection.close()
        # A function and its globals are a cycle, and the job may never collect it.
        del globals()["knock"], globals()["import_stanch"]


if __name__.startswith("stanch-attach-"):
    _thread.start_new_thread(knock, (__name__, __file__))
