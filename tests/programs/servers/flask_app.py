"""The application that gunicorn_server.py serves."""

import os
import zlib

from flask import Flask

FIXED = os.environ.get("FIXED") == "True"

app = Flask(__name__)
sessions = {}


@app.get("/embed/<user>")
def embed(user):
    sessions[user] = bytearray(128 * 1024)
    checksum = zlib.crc32(sessions[user])
    if FIXED:
        del sessions[user]
    return {"user": user, "checksum": checksum}
