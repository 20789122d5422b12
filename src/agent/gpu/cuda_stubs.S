/* In assembly, because a stub must pass on the arguments of a method whose signature is not known. */
#include "agent/gpu/cuda_stubs.h"

#if defined(__x86_64__)
    .globl cuda_stubs, cuda_stubs_real_vtable, cuda_stubs_called
    .hidden cuda_stubs, cuda_stubs_real_vtable, cuda_stubs_called

    .bss
    .balign 8
cuda_stubs_real_vtable: .zero 8
cuda_stubs_called: .zero 4

    .text
    .balign STUB_SIZE
cuda_stubs:
    .set number, 0
    .rept STUB_COUNT
    .balign STUB_SIZE
    movl $number, %r11d
    jmp dispatch
    .set number, number + 1
    .endr

/* After `this` and the device, %rdx has the first half of a pool's id. */
dispatch:
    movabsq $(STUB_SENTINEL), %rax
    cmpq %rax, %rdx
    je swallow
    movq cuda_stubs_real_vtable(%rip), %rax
    jmp *(%rax, %r11, 8)
swallow:
    movl %r11d, cuda_stubs_called(%rip)
    ret
#endif

    .section .note.GNU-stack, "", %progbits
