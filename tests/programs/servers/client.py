"""Sends the requests for the servers beside it, from this process or, as `client.py PORT CLIENTS`, from another."""

import http.client
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

REQUESTS = 60


def get(port, number):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", f"/embed/user-{number}")
        response = connection.getresponse()
        assert response.status == 200, response.status
        response.read()


def send(port, clients=1):
    if clients == 1:
        for number in range(REQUESTS):
            get(port, number)
    else:
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(get, [port] * REQUESTS, range(REQUESTS)))


def send_from_subprocess(port, clients=1):
    subprocess.run([sys.executable, __file__, str(port), str(clients)], check=True)


@contextmanager
def in_thread(sender, *arguments, then):
    """Sends while the block serves. A failure stops the server too, and is raised after the block."""
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(sender, *arguments)
        sent.add_done_callback(lambda _: then())
        yield
        sent.result()


if __name__ == "__main__":
    send(*map(int, sys.argv[1:]))
