"""aiohttp, with three clients at once in other threads."""

import asyncio
import sys
import zlib

import client
from aiohttp import web

FIXED = "--fixed" in sys.argv

sessions = {}


async def embed(request):
    user = request.match_info["user"]
    sessions[user] = bytearray(128 * 1024)
    await asyncio.sleep(0)
    checksum = zlib.crc32(sessions[user])
    if FIXED:
        del sessions[user]
    return web.json_response({"user": user, "checksum": checksum})


async def main():
    app = web.Application()
    app.add_routes([web.get("/embed/{user}", embed)])
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        await asyncio.to_thread(client.send, runner.addresses[0][1], 3)
    finally:
        await runner.cleanup()


asyncio.run(main())
