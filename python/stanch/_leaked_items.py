"""Knows what earlier tests have leaked, such as a hook on a shared model, so that none is blamed for feeding it."""

from __future__ import annotations

from ._results import Finding

#: The name of a container in its owner, the type of the container, and that of an item.
Item = tuple[str, str, str]


def items_on_path(leak: Finding) -> list[Item]:
    """They end with the item of the container that grows."""
    items = []
    for owner, container, item in zip(leak.path, leak.path[1:], leak.path[2:]):
        items.append((owner.via, container.object.partition(" (")[0], item.object.partition(" (")[0]))
        if container.get("grows"):
            return items
    return []


class LeakedItems:
    def __init__(self) -> None:
        self.tests: dict[Item, str] = {}

    def sift(self, leaks: list[Finding], test: str) -> tuple[list[Finding], list[str]]:
        """Returns the leaks that are this test's own, and the tests inside whose leaked items the others grow."""
        own, earlier_tests = [], []
        for leak in leaks:
            hosts = [self.tests[item] for item in items_on_path(leak)[:-1] if self.tests.get(item, test) != test]
            earlier_tests += hosts
            own += [] if hosts else [leak]
        for leak in own:
            for item in items_on_path(leak)[-1:]:
                self.tests.setdefault(item, test)
        return own, earlier_tests
