"""What comes from the job stays text in a report: its names, and the lines of its source."""

import os
import unicodedata

import pytest

from harness import LEAK, path_of

HOSTILE = "</script><img src=x onerror=\"'\x1b[2J\n\x9b\u202e%s%n"


def run_hostile_job(stanch, *options):
    source = f"""
        name = {HOSTILE!r}
        holder = type(name, (), {{}})()
        holder.table = {{name: [], "\\udcff": 0}}
        for step in range(30):
            holder.table[name].append(bytearray(1 << 20))  # </code><script>alert(1)</script> \x1b[31m
    """
    script = stanch.write(os.fsdecode(b"<b onload='\"\x1b[1m\n\xff.py"), source)
    return stanch.run(script, options=options)


def test_hostile_names_break_neither_terminal_nor_json(stanch):
    result = run_hostile_job(stanch, "--html", "page.html")
    finding = result.only("growth")
    assert HOSTILE in path_of(finding)
    assert finding["allocated_at"][0]["file"].endswith("<b onload='\"\x1b[1m\n\ufffd.py")
    assert r"alert(1)</script> \x1b[31m" in result.err
    for path in (*stanch.files("report.*"), stanch.folder / "page.html"):
        content = path.read_bytes().decode("utf-8")
        assert {letter for letter in content if unicodedata.category(letter) in ("Cc", "Cf")} == {"\n"}
    assert "<script" not in content and "<img" not in content and "<b onload" not in content


def shown(stanch, format):
    return stanch("report", "--format", format, "stanch-out").out


@pytest.mark.parametrize(
    ("encoding", "start", "ending"),
    [
        ("utf-8", "", "\r\n"),
        ("utf-8", "", "\r"),
        ("utf-8-sig", "", "\n"),
        ("latin-1", "#!/usr/bin/python\n# -*- coding: latin-1 -*-\n", "\n"),
        ("cp1252", "# vim: set fileencoding=cp1252 :\n", "\n"),
    ],
)
def test_source_lines_show_as_their_author_saw_them(stanch, encoding, start, ending):
    source = start + "kept = []\nfor step in range(30):\n\tkept.append(bytearray(1 << 20))\t# café\n"
    (stanch.folder / "job.py").write_bytes(source.replace("\n", ending).encode(encoding))
    assert "\n      kept.append(bytearray(1 << 20)) # café\n" in stanch.run("job.py").err
    page = shown(stanch, "html")
    assert "<code>kept = []</code>" in page
    assert "<code>    kept.append(bytearray(1 &#60;&#60; 20)) # café</code>" in page


def test_source_that_has_changed_or_gone_is_said_to_have(stanch):
    stanch.run_source(LEAK)
    script = stanch.write("job.py", LEAK)
    os.utime(script, (4e9, 4e9))
    assert "kept.append(" in shown(stanch, "text")
    stanch.write("job.py", LEAK.replace("kept", "held"))
    os.utime(script, (0, 0))
    for format in ("text", "html"):
        assert "source file has changed since the run" in shown(stanch, format)
        assert "held.append(" not in shown(stanch, format)
    script.unlink()
    assert all("source file is missing" in shown(stanch, format) for format in ("text", "html"))


def test_code_that_never_had_a_file_is_not_missed(stanch):
    assert "source file" not in stanch.run("-c", LEAK).err


def test_key_in_a_dictionary_that_instances_share_is_named(stanch):
    source = """
        class State:
            shared = {"loaders": []}
            def __init__(self):
                self.__dict__ = self.shared
        garbage = State()
        garbage.itself = [garbage]
        del garbage
        for step in range(30):
            State.shared["loaders"].append(bytearray(1 << 20))
    """
    assert "loaders" in path_of(stanch.run_source(source).only("growth"))
