#pragma once

#include <sys/syscall.h>

#include <array>

namespace ironctl::guest {

// A system call that leaves errno alone, and returns -errno on failure. Arguments that are left out are 0.
// It is for a Child, which shares the init's memory, errno included, while both run.
inline long raw_call(long number, auto... arguments) {
  const std::array<long, 5> word{(long)arguments...};  // they are both pointers and numbers
  // Read out first, since a function call may overwrite a register variable.
  const auto [a, b, c, d, e] = word;
#if defined(__x86_64__)
  register long fourth asm("r10") = d;
  register long fifth asm("r8") = e;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long call asm("x8") = number;
  register long first asm("x0") = a;
  register long second asm("x1") = b;
  register long third asm("x2") = c;
  register long fourth asm("x3") = d;
  register long fifth asm("x4") = e;
  asm volatile("svc 0"
               : "+r"(first)
               : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth)
               : "memory");
  return first;
#else
#error "gVisor runs only on x86-64 and arm64"
#endif
}

}  // namespace ironctl::guest
