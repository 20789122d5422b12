import pytest

pytest.register_assert_rewrite("harness", "truths", "structures")

from harness import Stanch  # noqa: E402


@pytest.fixture
def stanch(tmp_path):
    return Stanch(tmp_path)
