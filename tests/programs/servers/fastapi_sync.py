"""FastAPI under uvicorn, with a handler that runs in its thread pool. The client is a thread."""

import socket
import sys
import zlib

import client
import uvicorn
from fastapi import FastAPI

FIXED = "--fixed" in sys.argv

app = FastAPI()
sessions = {}


@app.get("/embed/{user}")
def embed(user: str):
    sessions[user] = bytearray(128 * 1024)
    checksum = zlib.crc32(sessions[user])
    if FIXED:
        del sessions[user]
    return {"user": user, "checksum": checksum}


def stop():
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
with client.in_thread(client.send, listener.getsockname()[1], then=stop):
    server.run([listener])
