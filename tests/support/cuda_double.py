"""Builds the stand-in for the CUDA runtime. tests/cuda/double/double.h says what it does."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "cuda" / "double"
LANGUAGE = ["-std=c11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Wstrict-prototypes", "-Werror"]
COMPILE = ["cc", *LANGUAGE, "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]


def build(folder: Path) -> Path:
    """Compiles the double into the folder, and returns the library to name in LD_PRELOAD.

    PyTorch opens the driver and NVML by their SONAMEs, and so gets the libraries that are already loaded.
    """
    folder.mkdir(parents=True, exist_ok=True)
    library = folder.resolve() / "libcuda_double.so"
    management, management_source = library.with_name("libnvidia-ml.so.1"), SOURCES / "management.c"
    subprocess.run([*COMPILE, f"-Wl,-soname,{management.name}", management_source, "-o", management], check=True)

    sources = sorted(set(SOURCES.glob("*.c")) - {management_source})
    links = ["-ldl", "-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed", management]
    subprocess.run([*COMPILE, "-Wl,-soname,libcuda.so.1", *sources, "-o", library, *links], check=True)
    return library
