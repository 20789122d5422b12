"""Pin so many MiB as a GPU driver does, here through io_uring. A clone copies pinned private pages at once."""

import ctypes
import sys

import torch

IO_URING_SETUP, IO_URING_REGISTER, REGISTER_BUFFERS = 425, 427, 0
libc = ctypes.CDLL(None, use_errno=True)
if sys.argv[1] == "tensor":
    staging = torch.ones(int(sys.argv[2]) << 20, dtype=torch.uint8)
else:
    staging = torch.frombuffer(bytearray(b"x") * (int(sys.argv[2]) << 20), dtype=torch.uint8)
span = (ctypes.c_size_t * 2)(staging.data_ptr(), staging.nbytes)
ring = libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
print("pinned" if libc.syscall(IO_URING_REGISTER, ring, REGISTER_BUFFERS, span, 1) == 0 else "refused")

kept = []
for _step in range(30):
    kept.append(bytearray(1 << 20))
