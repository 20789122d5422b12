/* In assembly, because a stub must pass on the arguments of a method whose signature is not known. */
#include "agent/gpu/cuda_stubs.h"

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
#if defined(__x86_64__)
    movl $number, %r11d
    jmp dispatch
#else
    mov w17, number
    b dispatch
#endif
    .set number, number + 1
    .endr

/* After `this` and the device, the third register for arguments has the first half of a pool's id. */
dispatch:
#if defined(__x86_64__)
    movabsq $(STUB_SENTINEL), %rax
    cmpq %rax, %rdx
    je swallow
    movq cuda_stubs_real_vtable(%rip), %rax
    jmp *(%rax, %r11, 8)
swallow:
    movl %r11d, cuda_stubs_called(%rip)
    ret
#else
    ldr x16, =STUB_SENTINEL
    cmp x2, x16
    b.eq swallow
    adrp x16, cuda_stubs_real_vtable
    ldr x16, [x16, :lo12:cuda_stubs_real_vtable]
    ldr x16, [x16, x17, lsl 3]
    br x16
swallow:
    adrp x16, cuda_stubs_called
    str w17, [x16, :lo12:cuda_stubs_called]
    ret
#endif

    .section .note.GNU-stack, "", %progbits
