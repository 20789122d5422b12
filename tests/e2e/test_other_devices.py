"""Memory that PyTorch's CUDA allocator does not hand out."""

import pytest

from harness import HEALTHY, path_of


@pytest.mark.parametrize(("module", "name"), [("cupy", "CuPy"), ("torch_xla", "XLA")])
def test_library_whose_memory_is_unseen_rules_out_clean(stanch, module, name):
    stanch.write(f"site-packages/{module}.py", "")
    stanch.environment["PYTHONPATH"] = "site-packages"
    result = stanch.run_source(f"import {module}\n" + HEALTHY)
    assert result.verdict == "inconclusive"
    assert name in result.notes["unseen-device"]


def test_warps_buffers_are_counted_at_its_own_functions(stanch):
    source = """
        import warp
        warp.config.kernel_cache_dir = "cache"
        kept = []
        for step in range(20):
            kept.append(warp.zeros(1_000_001, dtype=warp.uint8, device="cpu"))
            warp.zeros(1 << 20, dtype=warp.uint8, device="cpu")
        import ctypes, warp._src.context
        address = ctypes.cast(warp._src.context.runtime.core.wp_alloc_host, ctypes.c_void_p).value
        for line in open("/proc/self/maps"):
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            if start <= address < end:
                print(line)
    """
    result = stanch.run_source(source)
    assert "libstanch_agent" in result.out
    finding = result.only("growth")
    assert finding["bytes_per_step"] == pytest.approx(1_000_001, rel=0.01)
    assert "kept" in path_of(finding)
