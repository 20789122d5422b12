"""Builds the sdist and a manylinux wheel for each architecture, with an agent for each Python.

The compilers, glibc's oldest headers and the Pythons come from conda-forge, by micromamba, into build/tools.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
GLIBC = "2.28"
GCC = "14"
# By conda's name for each.
ARCHITECTURES = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def environment(name: str, *packages: str) -> Path:
    prefix = PROJECT / "build" / "tools" / name
    stamp = prefix / "complete"
    if not stamp.exists() or stamp.read_text() != " ".join(packages):
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--quiet", "--yes", "--no-pyc", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "--prefix", prefix, *packages], check=True)
        stamp.write_text(" ".join(packages))
    return prefix


def python_prefix(version: str) -> Path:
    return environment(f"python-{version}", f"python={version}", "python_abi=*=*_cp" + version.replace(".", ""))


def cross_file(architecture: str) -> Path:
    """Describes the compiler to Meson. With its old glibc, the one for this machine is a cross compiler too."""
    platform = ARCHITECTURES[architecture]
    prefix = environment(f"gcc-{architecture}", f"gcc_impl_{platform}={GCC}", f"sysroot_{platform}={GLIBC}")
    # These would give each binary a search path into the prefix. The compiler's built-in specs do not.
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.unlink()
    tool = f"{prefix}/bin/{architecture}-conda-linux-gnu"
    description = (
        f"[binaries]\nc = '{tool}-gcc'\nar = '{tool}-gcc-ar'\nstrip = '{tool}-strip'\npython = '{sys.executable}'\n"
        f"[host_machine]\nsystem = 'linux'\ncpu_family = '{architecture}'\ncpu = '{architecture}'\nendian = 'little'\n"
        "[properties]\nneeds_exe_wrapper = true\n"
    )
    path = prefix / "meson.ini"
    path.write_text(description)
    return path


def run(module: str, *arguments: str | Path) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, env={**os.environ, "PATH": path})


def audit(wheel: Path) -> None:
    output = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel])
    tag = json.loads(output)["overall_tag"]
    if not tag.startswith("manylinux_2_") or int(tag.split("_")[2]) > int(GLIBC.split(".")[1]):
        sys.exit(f"{wheel.name} needs more than glibc {GLIBC}: auditwheel gives it the tag {tag}")


def build_wheel(architecture: str, pythons: list[str], folder: Path) -> None:
    """Python's headers differ between the two architectures in no struct, so this machine's serve for both."""
    headers = ",".join(f"{python_prefix(version)}/include/python{version}" for version in pythons)
    settings = [
        f"build-dir={PROJECT}/build/dist-{architecture}",
        f"setup-args=--cross-file={cross_file(architecture)}",
        f"setup-args=-Dpython_headers={headers}",
        "setup-args=-Dwerror=true",
    ]
    with tempfile.TemporaryDirectory() as draft:
        run("build", "--wheel", "--no-isolation", "--outdir", draft, *(f"-C{each}" for each in settings), PROJECT)
        platform = f"manylinux_{GLIBC.replace('.', '_')}_{architecture}"
        tags = ["--python-tag=py3", "--abi-tag=none", f"--platform-tag={platform}"]
        run("wheel", "tags", "--remove", *tags, *Path(draft).iterdir())
        (wheel,) = Path(draft).iterdir()
        audit(wheel)
        shutil.copy(wheel, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["sdist", *ARCHITECTURES])
    parser.add_argument("--pythons", nargs="+", choices=PYTHONS, default=PYTHONS)
    parser.add_argument("--into", type=Path, default=PROJECT / "dist", metavar="FOLDER")
    options = parser.parse_args()
    if not shutil.which("micromamba"):
        parser.error("this needs micromamba on the PATH")
    options.into.mkdir(parents=True, exist_ok=True)
    for part in [options.only] if options.only else ["sdist", *ARCHITECTURES]:
        if part == "sdist":
            run("build", "--sdist", "--no-isolation", "--outdir", options.into, PROJECT)
        else:
            build_wheel(part, options.pythons, options.into)


if __name__ == "__main__":
    main()
