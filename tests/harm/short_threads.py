"""Start short threads one at a time, each with a loop of its own."""

import sys
import threading

for _number in range(int(sys.argv[1])):
    thread = threading.Thread(target=lambda: [bytearray(1000) for _ in range(20)])
    thread.start()
    thread.join()
print("done")
