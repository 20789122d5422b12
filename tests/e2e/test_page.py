"""The HTML report, in a real browser."""

import pytest
from test_names import HOSTILE, run_hostile_job

from browser import Page, chromium
from harness import HEALTHY, LEAK, PROJECT, TESTS, torchrun

pytestmark = pytest.mark.slow
HTML = ["--html", "page.html"]


@pytest.fixture
def page(stanch):
    with chromium(stanch) as browser:
        page = Page(browser)
        yield page
        assert page.complaints() == []


def contrast(page, selector):
    """WCAG's ratio of the first match's text to the card behind it."""

    def luminance(colour):
        parts = [float(part) / 255 for part in colour[4:-1].split(",")]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear)) + 0.05

    text = luminance(page.each(selector, "getComputedStyle(it).color")[0])
    card = luminance(page.each("header", "getComputedStyle(it).backgroundColor")[0])
    return max(text, card) / min(text, card)


def test_cycle_is_drawn_and_can_be_reached_by_mouse_and_keyboard(stanch, page):
    stanch.run(PROJECT / "examples" / "leaky_training.py", options=HTML)
    page.open(stanch.folder / "page.html")
    assert page.each("h1") == ["Leak, 1 finding in 30 optimizer steps"]
    sections = ["Memory per step", "Findings", "The peak", "Where resident memory goes", "Largest retainers"]
    assert page.each("h2") == [*sections, "Ranks and findings"]
    assert "is gone in about" in page.each(".forecast")[0]

    page.click("nav a")
    assert page.each(":target", "it.id") == ["finding-1"]
    assert page.each(".card .here code") == ["    features = batch * self.gain"]
    assert page.each(".card .round .side") == ["Python", "C++", "Python", "Python"]
    assert page.each(".card .closes > code") == ["captured features"]
    assert "Capture a weakref" in page.each(".remark.good")[0]
    page.click(".stack summary")
    assert page.each(".stack .own", "it.checkVisibility()") == [True] * 3

    page.open(stanch.folder / "page.html")
    for key in ("Tab", "Enter"):
        page.press(key)
    assert page.each(":target", "it.id") == ["finding-1"]
    for _ in range(5):
        if not page.each(".row summary:focus"):
            page.press("Tab")
    page.press("Enter")
    assert page.each(".row", "it.open")[:2] == [True, False]

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.look(360, scheme)
        backgrounds.update(page.each("body", "getComputedStyle(it).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert min(contrast(page, part) for part in ("h1", "h1 b", ".aside", "a", ".side", ".good b")) >= 4.5
    assert len(backgrounds) == 2


def test_chart_shows_what_leaks_and_when_the_collector_ran(stanch, page):
    source = """
        import gc
        for step in range(40):
            knot = [bytearray(1 << 20)]
            knot.append(knot)
            if step % 10 == 5:
                gc.collect()
    """
    stanch.run_source(source, options=HTML).only("collectable-cycle")
    page.open(stanch.folder / "page.html")
    assert len(page.each(".plot .gc")) == 4
    assert page.each("#forecast") == []
    stanch.run_source(source.replace("gc.collect()", "gc.disable()"), options=HTML)
    page.open(stanch.folder / "page.html")
    assert " \N{MULTIPLICATION SIGN} " in page.each(".row summary")[0]
    stanch.run_source(LEAK, options=HTML)
    page.open(stanch.folder / "page.html")
    assert page.each(".plot", "it.ariaLabel")[0].endswith("of which 29 MiB leaks")
    assert page.each(".row summary")[0].split()[2:5] == ["held", "by", "kept."]


def test_clean_and_inconclusive_runs_say_so_first(stanch, page):
    stanch.run_source(HEALTHY, options=HTML)
    page.open(stanch.folder / "page.html")
    assert page.each("h1")[0].startswith("Clean, no leak")
    assert (len(page.each("polyline")), page.each(".leaking")) == (1, [])
    stanch.run_source("pass", options=HTML)
    page.open(stanch.folder / "page.html")
    assert page.each("h1 b, header .remark b") == ["Inconclusive", "too-few-steps"]


def test_table_shows_which_rank_leaks(stanch, page):
    source = """
        import os
        kept = []
        for step in range(30):
            kept.append(bytearray(1 << 20))
            if os.environ["RANK"] == "0":
                kept.clear()
    """
    stanch.run(*torchrun(2), stanch.write("job.py", source))
    assert stanch("report", "--format", "html", "--output", "page.html", "stanch-out").status == 0
    page.open(stanch.folder / "page.html")
    assert sorted(page.each("tbody tr", "[it.cells[0].innerText, it.cells[3].innerText]")) == [
        ["0", "no"],
        ["1", "found"],
    ]
    titles = page.each("section:not(#resident) .chart strong", "it.textContent.split(' (')[0]")
    assert titles == ["cpu, rank 1", "Forecast", "cpu, rank 0"]


def test_million_steps_make_a_small_page(stanch, page):
    source = """
        import stanch
        kept = []
        for step in range(1_000_000):
            kept.append(bytes(300))
            stanch.step()
    """
    assert stanch.run_source(source, options=HTML).report["step"]["count"] == 1_000_000
    page.open(stanch.folder / "page.html")
    assert page.each("section:not(#resident) .chart:first-child .x")[-1] in ("500,000", "1,000,000")
    assert (stanch.folder / "page.html").stat().st_size < 200_000


def test_names_from_the_job_stay_text(stanch, page):
    run_hostile_job(stanch, *HTML)
    page.open(stanch.folder / "page.html")
    assert page.each("script, img, [onerror], [onload]") == []
    assert HOSTILE.split("\x1b")[0] + r"\x1b[2J\x0a" in page.each(".card .path")[0]
    assert r"\xff" in page.each(".card")[0]
    assert page.each("h2")[-1] == "Ranks and findings"


def test_turn_with_the_peak_is_drawn_by_role(stanch, page):
    stanch.run(TESTS / "cases" / "peak_language_model_step.py", options=["--peak", *HTML])
    page.open(stanch.folder / "page.html")
    assert page.each("h2")[0] == "The peak"
    assert {"never used again: 47 MiB", "saved activations: 47 MiB"} <= set(page.each(".turn .keys li"))
    assert "line 26" in page.each(".phase")
    assert page.each(".summit")[0].startswith("peak ")
    assert "del logits" in page.each(".saving code")
    assert "Tensor (4, 192, 16000)" in " ".join(page.each("#retainers .what"))
    assert "peak of each step" in page.each("#memory .keys li")
