"""Three threads that take work from a queue, which the main thread fills."""

import queue
import sys
import threading
import zlib

from client import REQUESTS

FIXED = "--fixed" in sys.argv

requests = queue.Queue()
replies = queue.Queue()
sessions = {}


def embed(user):
    sessions[user] = bytearray(128 * 1024)
    checksum = zlib.crc32(sessions[user])
    if FIXED:
        del sessions[user]
    return checksum


def work():
    while True:
        user = requests.get()
        replies.put(embed(user))


for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for number in range(REQUESTS):
    requests.put(f"user-{number}")
for _ in range(REQUESTS):
    replies.get()
