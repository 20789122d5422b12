"""Builds the stand-in for the CUDA runtime. tests/cuda/double/double.h says what it does."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "cuda" / "double"
LANGUAGE = ["-std=c11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Wstrict-prototypes", "-Werror"]
# PyTorch opens the driver by this name, and must get the library that is already preloaded.
LIBRARY = ["-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-soname,libcuda.so.1"]


def build(folder: Path) -> Path:
    """Compiles the double into the folder, and returns the library to name in LD_PRELOAD."""
    folder.mkdir(parents=True, exist_ok=True)
    library = folder.resolve() / "libcuda_double.so"
    subprocess.run(["cc", *LANGUAGE, *LIBRARY, *sorted(SOURCES.glob("*.c")), "-o", library, "-ldl"], check=True)
    return library
