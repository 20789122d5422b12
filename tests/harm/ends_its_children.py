"""List this process's children, as clean-up code does. No snapshot may be among them."""

import psutil

index = [[i] for i in range(300_000)]
history, seen = [], set()
for step in range(40):
    history.append(bytearray(1 << 20))
    if step % 10 == 9:
        seen |= {child.name() for child in psutil.Process().children(recursive=True)}
print("children:", sorted(seen))
