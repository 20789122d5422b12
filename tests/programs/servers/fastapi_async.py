"""FastAPI under uvicorn, with a handler that awaits. Four clients at once are in a subprocess."""

import asyncio
import socket
import sys
import zlib

import client
import uvicorn
from fastapi import FastAPI, Request

FIXED = "--fixed" in sys.argv

app = FastAPI()
sessions = {}


@app.get("/embed/{user}")
async def embed(user: str, request: Request):
    await request.body()
    await asyncio.sleep(0.001)
    sessions[user] = bytearray(128 * 1024)
    checksum = await asyncio.to_thread(zlib.crc32, sessions[user])
    await asyncio.sleep(0)
    if FIXED:
        del sessions[user]
    return {"user": user, "checksum": checksum}


def stop():
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
with client.in_thread(client.send_from_subprocess, listener.getsockname()[1], 4, then=stop):
    server.run([listener])
