"""http.server, with a new thread for each request. Two clients at once are in a subprocess."""

import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import client

FIXED = "--fixed" in sys.argv

sessions = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        user = self.path.rpartition("/")[2]
        sessions[user] = bytearray(128 * 1024)
        body = str(zlib.crc32(sessions[user])).encode()
        if FIXED:
            del sessions[user]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
with server, client.in_thread(client.send_from_subprocess, server.server_port, 2, then=server.shutdown):
    server.serve_forever()
