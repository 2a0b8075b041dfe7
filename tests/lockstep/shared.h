// Shared memory, poisoned for each block, and counts of what the shared histogram costs.
#pragma once
#include <vector>

#include "block.h"

namespace lockstep {

// As doubles these bytes make NaN, huge, large and tiny negative values, so no comparison hides them all.
inline void poison(void* memory, size_t bytes) {
  constexpr unsigned char kPatterns[] = {0xff, 0x7f, 0x43, 0xa5};
  memset(memory, kPatterns[random_bits() % 4], bytes);
}

// One __shared__ variable. It is on the heap, where the address sanitizer guards both its ends.
struct SharedMemory {
  void* memory = nullptr;
  uint64_t owner = 0;

  void* get(size_t bytes) {
    if (!in_use()) renew(bytes);
    return memory;
  }
  bool in_use() const { return owner == block.serial; }

  __attribute__((noinline)) void renew(size_t bytes) {
    if (!memory) memory = malloc(bytes);
    poison(memory, bytes), owner = block.serial;
  }
};

inline SharedMemory dynamic_memory;

// Mirrored by Counts in __init__.py.
struct Counts {
  int64_t blocks, histogram_atomics, bank_passes, g_carries, h_carries;
};
inline Counts counts;

// Takes each lane's n-th atomic after a barrier for one instruction of its warp, which holds as long
// as lanes only ever drop out. An instruction needs as many passes as its busiest bank has lanes.
class BankMeter {
 public:
  void count(size_t word) {
    if (since_ != block.n_barriers) restart();
    std::vector<Instruction>& issued = issued_[threadIdx.x / kWarpSize];
    const size_t index = next_[threadIdx.x]++;
    if (index == issued.size()) issue(issued);
    Instruction& instruction = issued[index];
    const bool busiest = ++instruction.lanes[word % kBanks] > instruction.passes;
    instruction.passes += busiest, counts.bank_passes += busiest;
  }

 private:
  static constexpr int kBanks = 32;
  struct Instruction {
    unsigned char lanes[kBanks], passes;
  };
  std::vector<Instruction> issued_[kMostThreads / kWarpSize];
  unsigned next_[kMostThreads];
  uint64_t since_ = 0;

  __attribute__((noinline)) void issue(std::vector<Instruction>& issued) {
    issued.push_back({}), ++counts.histogram_atomics;
  }
  __attribute__((noinline)) void restart() {
    for (auto& issued : issued_) issued.clear();
    memset(next_, 0, sizeof next_), since_ = block.n_barriers;
  }
};
inline BankMeter bank_meter;

}  // namespace lockstep
