"""The entry point that pytest loads. Unless it is asked for, it starts nothing and imports nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ._pytest_gate import Gate


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("stanch").addoption
    add("--stanch", action="store_true", help="check every test for memory leaks")
    add("--stanch-json", metavar="FILE", help="write what the checks found to FILE")
    add("--stanch-suppressions", metavar="FILE", action="append", help="leave out the findings that FILE lists")
    add("--stanch-baseline", metavar="FILE", help="fail only for leaks that FILE does not list")
    add("--stanch-update-baseline", action="store_true", help="write the present leaks to the baseline, and pass")
    parser.addini("stanch_suppressions", "as --stanch-suppressions", type="paths")
    parser.addini("stanch_baseline", "as --stanch-baseline")


def gate_of(config: pytest.Config) -> Gate:
    from ._pytest_gate import Gate

    gate = config.pluginmanager.get_plugin("stanch-gate")
    if not isinstance(gate, Gate):
        gate = Gate(config)
        config.pluginmanager.register(gate, "stanch-gate")
    return gate


class Listener:
    """Under pytest-xdist, the first that this process hears of a marked test is its report."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "stanch"):
            gate_of(self.config).add(report)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "stanch(tolerance=0): check this test for leaks beyond so many bytes a run, even without --stanch"
    )
    config.addinivalue_line("markers", "no_stanch: do not check this test for leaks")
    config.pluginmanager.register(Listener(config))
    if any(value for name, value in vars(config.option).items() if name.startswith("stanch")):
        gate_of(config)


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    wanted = config.getoption("stanch") or any(item.get_closest_marker("stanch") for item in session.items)
    if wanted and not config.pluginmanager.has_plugin("stanch-checks"):
        from ._pytest_checks import Checks

        config.pluginmanager.register(Checks(gate_of(config)), "stanch-checks")
