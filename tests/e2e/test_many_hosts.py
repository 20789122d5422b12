"""Ranks, and the records of several hosts. Everything here talks over loopback."""

import os
import pty
import resource
import shutil
import struct
import subprocess
import zlib

import pytest

from harness import LEAK, PROGRAMS, exhaustive, free_port, path_of, slow, torchrun, wait_until


@pytest.fixture(autouse=True)
def loopback(stanch):
    stanch.environment["GLOO_SOCKET_IFNAME"] = "lo"


def ranks_of(item):
    return sorted(process["rank"] for process in item["processes"])


@pytest.mark.parametrize(
    "folders", [exhaustive(("shared", "shared")), slow(("first", "second"))], ids=["shared", "separate"]
)
def test_two_hosts_with_a_leak_on_one_rank(stanch, folders):
    port = free_port()

    def host(number):
        launcher = [*torchrun(2, port), "--nnodes=2", f"--node-rank={number}"]
        return stanch.start("run", "-o", folders[number], stanch.python, *launcher, PROGRAMS / "ranks.py", "ddp", "2")

    with host(0) as first, host(1) as second:
        results = [stanch.finish(first), stanch.finish(second)]
    assert [result.status for result in results] == [0, 0], results
    assert "2, 3 have no readable record on this host" in results[0].err
    assert "stanch: clean" in results[0].err

    merged = stanch.report(*folders)
    assert ranks_of(merged.only("growth")) == [2]
    assert ranks_of(merged.report) == [0, 1, 2, 3]
    assert "missing-ranks" not in merged.notes
    assert "on rank 2 only, 1 of 4" in stanch("report", *folders).out
    if folders[0] != folders[1]:
        assert stanch.report("first").verdict == "inconclusive"


@pytest.mark.parametrize("leaking", [exhaustive([]), slow(["0", "1"])], ids=["healthy", "leaking"])
def test_fsdp(stanch, leaking):
    result = stanch.run(*torchrun(2), PROGRAMS / "ranks.py", "fsdp", *leaking)
    if leaking:
        assert ranks_of(result.only("growth")) == [0, 1]
        assert "archive" in path_of(result.findings[0])
        assert "on both ranks" in result.err
    else:
        assert result.verdict == "clean", result.err


@pytest.mark.slow
def test_rank_comes_from_the_process_group_where_the_environment_has_none(stanch):
    result = stanch.run_source("""
        import os, torch
        def work(rank):
            store = "file://" + os.path.abspath("store")
            torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
            kept = []
            for _ in range(20):
                kept.append(torch.ones(rank << 18))
                torch.distributed.barrier()
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
    """)
    assert ranks_of(result.only("growth")) == [1]
    assert "on rank 1 only, 1 of 2" in result.err


@pytest.mark.exhaustive
@pytest.mark.parametrize("leaks", [False, True])
def test_ray_actors_and_tasks(stanch, leaks):
    """Ray looks for a cloud around it, so it gets a network of its own with nothing but loopback."""
    stanch.environment.update(RAY_USAGE_STATS_ENABLED="0", HOME=str(stanch.folder))
    alone = [*stanch.namespace("--net"), stanch.python, PROGRAMS / "alone.py"]
    result = stanch.run_command(*alone, stanch.python, PROGRAMS / "ray_job.py", int(leaks))
    assert result.status == 0, result.err
    assert len(result.findings) == 2 * leaks, result.err
    assert result.verdict == ("leak" if leaks else "clean"), result.err
    for finding, holder, rate in zip(result.findings, ["replies", "ray_job_cache"], [2 << 20, 1 << 20]):
        assert holder in path_of(finding)
        assert finding["bytes_per_step"] == pytest.approx(rate, rel=0.1)
        assert [process["role"] for process in finding["processes"]] == ["Ray worker"]


def test_prometheus_file_is_kept_while_the_job_runs(stanch):
    stanch.environment["RANK"] = "0"
    metrics = stanch.folder / "stanch.prom"

    def samples():
        lines = [line for line in metrics.read_text().splitlines() if not line.startswith("#")]
        return {line.partition("{")[0]: float(line.split()[-1]) for line in lines if 'rank="0"' in line}

    command = ["run", "--prometheus", metrics, stanch.python, "-c", LEAK + "input()"]
    with stanch.start(*command, stdin=subprocess.PIPE) as process:
        wait_until(lambda: metrics.exists() and samples().get("stanch_steps") == 30)
        assert 29 << 20 < samples()["stanch_live_bytes"] < 40 << 20
        assert samples()["stanch_leak_bytes_per_step"] == pytest.approx(1 << 20, rel=0.05)
        process.communicate("\n")
    assert samples()["stanch_steps"] == 30


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def entry(table, columns, rows, values):
    payload = number(columns) + number(rows) + values
    body = struct.pack("<II", table, len(payload)) + payload
    return struct.pack("<I", zlib.crc32(body)) + body


def length_of_names(timeline):
    length, at = 0, 12
    while at < len(timeline):
        table, size = struct.unpack_from("<II", timeline, at + 4)
        payload = timeline[at + 12 : at + 12 + size]
        if table == 1:
            length += size - 2 - next(index for index, byte in enumerate(payload[1:]) if byte < 128)
        at += 12 + size
    return length


def with_facts(timeline, **facts):
    """Appends facts to a timeline, as docs/record.md describes."""
    start, names, rows = length_of_names(timeline), b"", b""
    for word in (str(word) for pair in facts.items() for word in pair):
        rows += number(start + len(names))
        names += word.encode() + b"\0"
    return timeline + entry(1, 0, len(names), names) + entry(2, 2, len(facts), rows)


def replicate(stanch, ranks):
    """Makes a job of many hosts from a real one of two ranks. The leaking rank becomes every eighth."""
    real = stanch.run(*torchrun(2), PROGRAMS / "ranks.py", "ddp", "1").report["processes"]
    models = {process["rank"]: stanch.files(f"*-{process['pid']}-*.timeline")[0] for process in real}
    for rank in range(ranks):
        model, run = models[rank % 8 == 7], stanch.folder / "large" / f"host{rank // 8}"
        run.mkdir(parents=True, exist_ok=True)
        shutil.copy(model.with_name("run.stanch"), run)
        shutil.copy(model.with_suffix(".findings"), run / f"rank{rank}.findings")
        timeline = with_facts(model.read_bytes(), host=run.name, pid=rank + 2, rank=rank, ranks=ranks)
        (run / f"rank{rank}.timeline").write_bytes(timeline)


@pytest.mark.exhaustive
def test_a_thousand_ranks_merge_and_bad_ones_are_named(stanch):
    replicate(stanch, 1024)
    (stanch.folder / "large/host2/rank16.timeline").unlink()
    (stanch.folder / "large/host3/rank31.timeline").write_bytes(b"no record at all")
    limit = 1 << 30
    ours, theirs = pty.openpty()
    options = {"stderr": theirs, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))}
    with os.fdopen(ours, "rb", 0) as terminal, stanch.start("report", "large", **options) as process:
        os.close(theirs)
        os.set_blocking(ours, False)
        drawn = []
        wait_until(lambda: process.poll() is not None or drawn.append(read_some(terminal)))
        assert process.returncode == 0
        assert "only, 127 of 1022" in " ".join(process.stdout.read().split())
    assert b"of 1023 processes" in b"".join(drawn)

    result = stanch.report("large")
    assert ranks_of(result.only("growth")) == [rank for rank in range(7, 1024, 8) if rank != 31]
    assert "16, 31 have no readable record" in result.notes["missing-ranks"]
    assert "rank31.timeline" in result.notes["damaged-record"]


def read_some(terminal):
    try:
        return terminal.read(1 << 16) or b""
    except OSError:
        return b""
