"""A healthy FastAPI server on loopback. It prints its port, says its CPU time at /cpu, and ends at /stop."""

import ctypes
import os
import socket
import time

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.get("/embed/{user}")
async def embed(user: str) -> dict[str, list[float]]:
    return {user: [ord(letter) / 255 for letter in user * 8]}


@app.get("/cpu")
async def cpu() -> float:
    return time.process_time()


@app.get("/counter/{switch}")
async def counter(switch: str) -> int:
    ctypes.CDLL(os.environ["BENCH_COUNTER"])[f"counter_{switch}"]()
    return os.getpid()


@app.get("/stop")
async def stop() -> None:
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print("port", listener.getsockname()[1], flush=True)
server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=3600))
server.run([listener])
