"""An actor and a task on a local Ray cluster. With the argument 1, each of them leaks."""

import sys

import ray

LEAKS = sys.argv[1] == "1"


@ray.remote
class Server:
    def __init__(self):
        self.replies = []

    def answer(self):
        reply = bytearray(2 << 20)
        if LEAKS:
            self.replies.append(reply)
        return len(reply)


@ray.remote
def task():
    block = bytearray(1 << 20)
    if LEAKS:
        vars(sys.modules["__main__"]).setdefault("ray_job_cache", []).append(block)
    return len(block)


ray.init(
    address="local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1"
)
server = Server.remote()
for _ in range(30):
    ray.get([server.answer.remote(), task.remote()])
ray.shutdown()
