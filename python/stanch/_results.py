"""What the API returns and raises. Each shows as its text, in a terminal and in a notebook."""

from __future__ import annotations

import html
from typing import Any, Literal


class Shown:
    def __init__(self, text: str) -> None:
        self._text = text.rstrip("\n")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        heading, _, rest = html.escape(self._text).partition("\n")
        return f'<pre style="line-height: 1.2; white-space: pre; overflow-x: auto"><b>{heading}</b>\n{rest}</pre>'


class Fields(dict[str, Any]):
    """An object of the JSON, whose keys are attributes too."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__({key: with_attributes(value) for key, value in fields.items()})

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def with_attributes(value: Any) -> Any:
    if isinstance(value, list):
        return [with_attributes(item) for item in value]
    return Fields(value) if isinstance(value, dict) else value


class Finding(Shown, Fields):
    """Has the fields of a finding in the JSON report, as attributes and as keys."""

    kind: str
    proved: bool
    fingerprint: str
    device: str
    bytes_per_step: int | None
    bytes: int
    processes: list[Fields]
    allocated_at: list[Fields]
    path: list[Fields]
    advice: str

    def __init__(self, fields: dict[str, Any], text: str) -> None:
        Shown.__init__(self, text)
        Fields.__init__(self, fields)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


class Report(Shown):
    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer["text"])
        #: The whole report, as `stanch run --json` writes it.
        self.json: dict[str, Any] = answer["report"]
        self.verdict: Literal["leak", "clean", "inconclusive"] = self.json["verdict"]
        self.findings = [Finding(*pair) for pair in zip(self.json["findings"], answer["texts"])]
        self.notes = [Fields(note) for note in self.json["notes"]]
        self.peaks = [Fields(peak) for peak in self.json["peaks"]]


class PeakReport(Shown):
    """What peak() returns. `peaks` are as in the JSON report, and `savings` are those of all of them."""

    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer["peak_text"])
        self.peaks = [Fields(peak) for peak in answer["report"]["peaks"]]
        self.savings: list[Fields] = [saving for peak in self.peaks for saving in peak.get("savings", [])]


class Holder(Fields):
    """`path` is as in a finding. `bytes` and `device` are what it retains, for top()."""

    path: list[Fields]
    bytes: int | None
    device: str | None
    hint: str | None
    summary: str | None
    of_tensors: bool


class Answer(Shown):
    """What why() and top() return."""

    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer["text"])
        self.holders = [Holder(holder) for holder in answer["holders"]]


class Verdict(AssertionError):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"\n{self.report}"


class LeakError(Verdict):
    """Something leaks. `report` says what."""


class Inconclusive(Verdict):
    """Stanch could not judge. `report` says why."""
