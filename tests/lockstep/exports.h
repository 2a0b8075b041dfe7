// What Python calls. Blocks run one at a time, in a new order for each launch.
#pragma once
#include <dlfcn.h>

#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "builtins.h"

namespace lockstep {

inline std::mutex one_caller;
inline thread_local char failure[512];

inline bool fail_launch(const Launch& launch, const char* why) {
  Dl_info symbol = {};
  dladdr((void*)launch.entry, &symbol);
  snprintf(failure, sizeof failure, "%s<<<%d, %d>>>: %s", symbol.dli_sname, launch.blocks, launch.threads, why);
  return false;
}

inline bool run_launch(const Launch& launch) {
  gridDim.x = launch.blocks, blockDim.x = launch.threads;
  if (launch.blocks < 1 || launch.threads < 1 || blockDim.x > kMostThreads || blockDim.x % kWarpSize)
    return fail_launch(launch, "a launch needs at least one block, of 1 to 32 whole warps");
  std::vector<unsigned> order(gridDim.x);
  std::iota(order.begin(), order.end(), 0);
  for (unsigned left = gridDim.x; left; --left) {
    blockIdx.x = std::exchange(order[random_bits() % left], order[left - 1]);
    ++counts.blocks;
    if (!block.run(launch)) return fail_launch(launch, block.failure);
  }
  return true;
}

}  // namespace lockstep

// As in platform/cpu.cpp, but with no deadline, and returns -1 if a launch fails.
EXPORT int run_launches(const Launch* launches, int first, int count, int, double) {
  const std::lock_guard<std::mutex> lock(lockstep::one_caller);
  for (int i = first; i < count; ++i)
    if (!lockstep::run_launch(launches[i])) return -1;
  return count;
}

EXPORT const char* last_failure() { return lockstep::failure; }

EXPORT void take_counts(lockstep::Counts* counts) {
  const std::lock_guard<std::mutex> lock(lockstep::one_caller);
  *counts = std::exchange(lockstep::counts, {});
}
