"""Advice for shapes that no case has."""

import pytest

SHAPES = {
    "weakref.finalize keeps": "item = Item(); weakref.finalize(item, item.close)",
    "itertools.cycle keeps": "next(endless)",
    "each step starts a thread": "threading.Thread(target=wait, args=[Item()], daemon=True).start()",
    "gc.freeze()": "item = Item(); item.itself = item; gc.freeze()",
}


@pytest.mark.parametrize("advice", SHAPES)
def test_advice_fits_the_path(stanch, advice):
    result = stanch.run_source(f"""
        import gc, itertools, threading, weakref
        class Item:
            def __init__(self):
                self.data = bytearray(1 << 20)
            def close(self):
                pass
        def wait(item):
            threading.Event().wait()
        endless = itertools.cycle(Item() for _ in range(100))
        for _ in range(30):
            {SHAPES[advice]}
    """)
    assert advice in result.findings[0]["advice"], result.err
