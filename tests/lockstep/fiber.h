// Fibers: stacks that take turns on one host thread.
//
// x86-64 switches in a few instructions. Other processors use swapcontext, which is slower because
// it makes a system call; to speed one up, give it its own `start` and `switch_to`.
#pragma once
#include <stdlib.h>
#include <sys/mman.h>

#if defined(__x86_64__) && defined(__ELF__) && !defined(LOCKSTEP_PORTABLE)
#define LOCKSTEP_X86
#else
#include <ucontext.h>
#endif

#ifdef LOCKSTEP_X86
// Saves what the System V ABI makes a callee keep, and resumes the stack `to`.
extern "C" __attribute__((visibility("hidden"))) void lockstep_swap_stacks(void** from, void* to);
asm(R"(
  .pushsection .text
  .p2align 4
  .type lockstep_swap_stacks, @function
lockstep_swap_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#endif

namespace lockstep {

// A fiber that was never started stands for the host thread's own stack.
class Fiber {
 public:
#ifdef LOCKSTEP_X86
  // The next switch to this fiber calls `body`, which must not return.
  void start(void (*body)()) {
    void** top = (void**)stack_top();
    top[-1] = nullptr;  // body's return address, where a backtrace ends
    top[-2] = (void*)body;
    saved_ = top - 2 - kSavedRegisters;
  }
  void switch_to(Fiber& next) { lockstep_swap_stacks(&saved_, next.saved_); }

 private:
  static constexpr int kSavedRegisters = 6;
  void* saved_ = nullptr;
#else
  void start(void (*body)()) {
    getcontext(&saved_);
    saved_.uc_stack.ss_sp = stack_top() - kStackBytes, saved_.uc_stack.ss_size = kStackBytes;
    makecontext(&saved_, body, 0);
  }
  void switch_to(Fiber& next) { swapcontext(&saved_, &next.saved_); }

 private:
  ucontext_t saved_ = {};
#endif

  static constexpr size_t kGuardBytes = 64 << 10, kStackBytes = 128 << 10;
  static constexpr size_t kStaggerBytes = 64 << 10;  // tops differ, or all would share a few cache sets
  char* top_ = nullptr;

  char* stack_top() {
    if (top_) return top_;
    static size_t n_stacks = 0;
    void* memory = mmap(nullptr, kGuardBytes + kStackBytes + kStaggerBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE)) abort();
    return top_ = (char*)memory + kGuardBytes + kStackBytes + n_stacks++ * 7 * 64 % kStaggerBytes;
  }
};

}  // namespace lockstep
