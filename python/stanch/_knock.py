"""`stanch attach` has a job run this text, with the address to connect to as `__name__`. It must not raise."""

import _socket
import _thread


def knock(address: str) -> None:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(None)
        connection.connect(f"\0{address}")
        try:
            from stanch._attach import serve
        except Exception as error:
            connection.send(f"Stanch is missing from its environment ({error}); install it there\n".encode())
        else:
            serve(connection)
    except OSError:
        pass
    finally:
        connection.close()
        # A function and its globals are a cycle, and the job may never collect it.
        globals().pop("knock")


if __name__.startswith("stanch-attach-"):
    _thread.start_new_thread(knock, (__name__,))
