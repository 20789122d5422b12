"""Real servers are judged by the request, with no change to them, and with a client in the same job."""

import pytest

from harness import PROGRAMS, path_of

pytestmark = pytest.mark.slow

REQUESTS = 60
KEPT = 128 * 1024
# Each program with its arguments, and its handler. A thread that reads a queue has turns, and no requests.
SERVERS = {
    "fastapi_sync.py": "embed",
    "fastapi_async.py": "embed",
    "aiohttp_server.py": "embed",
    "gunicorn_server.py sync": "embed",
    "gunicorn_server.py gthread": "embed",
    "grpc_server.py": "embed",
    "threading_server.py": "do_GET",
    "queue_workers.py": None,
}


def serve(stanch, server, *options):
    program, *arguments = server.split()
    return stanch.run(PROGRAMS / "servers" / program, *arguments, *options)


@pytest.mark.parametrize("server", SERVERS)
def test_leak_is_counted_by_the_request(stanch, server):
    result = serve(stanch, server)
    finding = result.only("growth")
    assert "sessions" in path_of(finding)
    assert finding["bytes_per_step"] == pytest.approx(KEPT, rel=0.2)
    if handler := SERVERS[server]:
        assert finding["step"]["call"] == "request"
        assert finding["step"]["loop"]["function"] == handler
        assert f"per request to {handler}" in result.err


@pytest.mark.parametrize("server", SERVERS)
def test_healthy_server_is_clean(stanch, server):
    result = serve(stanch, server, "--fixed")
    assert result.verdict == "clean"
    assert result.report["step"]["count"] == pytest.approx(REQUESTS, rel=0.1)
