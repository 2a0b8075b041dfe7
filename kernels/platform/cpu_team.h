// Runs a list of launches on a team of CPU threads.
//
// Each thread has its own blocks, so that its data stays in its cache. But there is no barrier: a
// launch is over when its blocks are, and a thread that has waited a while takes those that nobody
// has started. So a thread that loses its core to another program doesn't hold up the rest.
#pragma once
#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <vector>

class Team {
 public:
  // Launches [first, last) will run in order, unless `seconds` pass first.
  Team(const Launch* launches, int first, int last, double seconds)
      : launches(launches), last(last), deadline(omp_get_wtime() + seconds), claims(most_blocks(launches, first, last)),
        current(first) {}

  // Every thread calls this.
  void work(int thread, int n_threads) {
    for (int i; (i = current.load(std::memory_order_acquire)) < last;) {
      for (int block = thread; block < launches[i].blocks; block += n_threads) try_block(i, block);
      if (moves_on_soon(i)) continue;
      for (int block = 0; block < launches[i].blocks; ++block) try_block(i, block);
      while (current.load(std::memory_order_relaxed) == i) sched_yield();
    }
  }

  // Afterwards: the first launch that has not run.
  int reached() const { return n_done; }

 private:
  static constexpr double kPatience = 30e-6;  // seconds

  struct alignas(64) Claim {
    std::atomic<int> launch{-1};  // the latest in which this block was taken
  };

  static int most_blocks(const Launch* launches, int first, int last) {
    int most = 0;
    for (int i = first; i < last; ++i) most = std::max(most, launches[i].blocks);
    return most;
  }

  bool moves_on_soon(int i) const {
    for (const double end = omp_get_wtime() + kPatience; current.load(std::memory_order_relaxed) == i;)
      if (omp_get_wtime() > end) return false;
    return true;
  }

  void try_block(int i, int block) {
    int seen = claims[block].launch.load(std::memory_order_relaxed);
    if (seen >= i || !claims[block].launch.compare_exchange_strong(seen, i)) return;
    blockIdx.x = block, gridDim.x = launches[i].blocks;
    launches[i].entry(launches[i].record);
    if (++finished < launches[i].blocks) return;
    finished.store(0, std::memory_order_relaxed);
    n_done = i + 1;
    current.store(omp_get_wtime() > deadline ? last : i + 1, std::memory_order_release);
  }

  const Launch* const launches;
  const int last;
  const double deadline;
  std::vector<Claim> claims;
  alignas(64) std::atomic<int> current;      // the launch being run, or `last` once all is over
  alignas(64) std::atomic<int> finished{0};  // its blocks that are done
  int n_done = 0;
};
