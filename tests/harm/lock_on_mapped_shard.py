"""Lock, map and close a shard in each epoch. A snapshot that kept the mapping would keep the lock."""

import fcntl
import mmap
import tempfile

import stanch

index = [[i] for i in range(300_000)]
shard = tempfile.NamedTemporaryFile()  # noqa: SIM115
shard.write(b"x" * 4096)
shard.flush()
history = []
for _epoch in range(10):
    with open(shard.name, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with mmap.mmap(file.fileno(), 0) as pages:
            for _batch in range(10):
                stanch.step()
                history.append(pages[:] * 50)
print("done")
