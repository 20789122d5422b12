"""gRPC, with a pool of four threads and messages of plain bytes. The main thread is the client."""

import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from client import REQUESTS

FIXED = "--fixed" in sys.argv

sessions = {}


def embed(request, context):
    user = request.decode()
    sessions[user] = bytearray(128 * 1024)
    checksum = zlib.crc32(sessions[user])
    if FIXED:
        del sessions[user]
    return checksum.to_bytes(4, "big")


service = grpc.method_handlers_generic_handler("Embedder", {"Embed": grpc.unary_unary_rpc_method_handler(embed)})
server = grpc.server(ThreadPoolExecutor(4), handlers=[service])
port = server.add_insecure_port("127.0.0.1:0")
server.start()

with grpc.insecure_channel(f"ipv4:127.0.0.1:{port}", options=[("grpc.enable_http_proxy", 0)]) as channel:
    call = channel.unary_unary("/Embedder/Embed")
    for number in range(REQUESTS):
        assert len(call(f"user-{number}".encode(), wait_for_ready=True)) == 4
server.stop(None).wait()
