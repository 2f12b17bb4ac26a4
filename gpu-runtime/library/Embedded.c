// Puts two files into the compiler, which copies them into what it writes.

#define EMBED(name, file)                                                      \
  __asm__(".section .rodata\n.globl " #name "Begin, " #name "End\n" #name      \
          "Begin: .incbin \"" file "\"\n" #name "End:\n.previous")

EMBED(raddleLibraryRuntime, "LibraryRuntime.o");
EMBED(raddleAbiHeader, "Abi.h");
