"""Flask under gunicorn, with one worker of the class that is named, `sync` or `gthread`. This process is the client."""

import socket
import subprocess
import sys
from pathlib import Path

import client

worker_class = sys.argv[1]
threads = 4 if worker_class == "gthread" else 1

with socket.create_server(("127.0.0.1", 0)) as listener:
    port = listener.getsockname()[1]
    options = [
        f"--bind=fd://{listener.fileno()}",
        f"--worker-class={worker_class}",
        f"--threads={threads}",
        f"--pythonpath={Path(__file__).parent}",
        f"--env=FIXED={'--fixed' in sys.argv}",
        "--timeout=0",
        "--graceful-timeout=300",
        "--no-control-socket",
        "--log-level=warning",
    ]
    command = [sys.executable, "-m", "gunicorn", *options, "flask_app:app"]
    server = subprocess.Popen(command, pass_fds=[listener.fileno()])

try:
    client.send(port, threads)
finally:
    server.terminate()
    server.wait()
sys.exit(server.returncode)
