"""The entry point that pytest loads. Unless it is asked for, it starts nothing and imports nothing."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("stanch").addoption("--stanch", action="store_true", help="check every test for memory leaks")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "stanch(tolerance=0): check this test for leaks beyond so many bytes a run, even without --stanch"
    )
    config.addinivalue_line("markers", "no_stanch: do not check this test for leaks")


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    wanted = config.getoption("stanch") or any(item.get_closest_marker("stanch") for item in session.items)
    if wanted and not config.pluginmanager.has_plugin("stanch-checks"):
        from ._pytest_checks import Checks

        config.pluginmanager.register(Checks(), "stanch-checks")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Reads the reports alone, since under pytest-xdist the tests ran in other processes."""
    reports = [report for group in terminalreporter.stats.values() for report in group]
    unjudged = [report for report in reports if getattr(report, "stanch_unjudged", None)]
    if unjudged:
        terminalreporter.section("stanch could not judge")
    for report in unjudged:
        terminalreporter.line(f"{report.nodeid}: {report.stanch_unjudged}")
