"""Jobs that are made from parts get the right verdict. `tools/try_seeds.py` tries more of them."""

import pytest

from generated_jobs import generate
from harness import exhaustive, path_of, slow


@pytest.mark.parametrize("seed", [*map(slow, range(4)), *map(exhaustive, [*range(4, 72), 4151, 4263, 6293])])
def test_generated_job_gets_its_verdict(stanch, seed):
    job = generate(seed)
    result = stanch.run_source(job.source)
    assert result.verdict == ("leak" if job.leaks else "clean"), job.description
    if job.leaks:
        assert job.holder in path_of(result.findings[0]), job.description
