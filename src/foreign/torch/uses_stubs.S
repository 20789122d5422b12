/* The start of a RecordFunction callback. It returns an empty unique_ptr in memory, which C cannot say for every ABI,
 * and passes the record on to torch_uses_see_record. */
    .globl torch_uses_start
    .hidden torch_uses_start, torch_uses_see_record
    .type torch_uses_start, %function

    .text
    .balign 16
torch_uses_start:
    .cfi_startproc
#if defined(__x86_64__)
    movq $0, (%rdi)
    pushq %rdi
    .cfi_adjust_cfa_offset 8
    movq %rsi, %rdi
    call torch_uses_see_record
    popq %rax
    .cfi_adjust_cfa_offset -8
    ret
#else
    str xzr, [x8]
    b torch_uses_see_record
#endif
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
