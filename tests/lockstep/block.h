// Runs one CUDA block on the host, with a fiber for each thread.
//
// The order is as unkind as CUDA allows. A random warp runs as far ahead as it can, its lanes go one
// at a time in random order, and now and then a thread loses its turn at an atomic.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "fiber.h"
#include "platform/entry.h"

struct Dim {
  unsigned x;
};
inline Dim threadIdx, blockIdx, blockDim, gridDim;

namespace lockstep {

constexpr unsigned kWarpSize = 32, kMostThreads = 1024, kAllLanes = ~0u;

// Seeded alike in every process, so that a failure repeats.
inline uint32_t random_bits() {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 32;
}

inline unsigned random_member(uint32_t set) {
  const unsigned from = random_bits() % 32;
  return (from + __builtin_ctz(set >> from | set << (-from % 32))) % 32;
}

// Where in the kernels' source a built-in was called.
struct Site {
  const char* file;
  int line;
  constexpr Site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
  bool operator!=(Site other) const { return line != other.line || (file != other.file && strcmp(file, other.file)); }
  const char* name() const { return strrchr(file, '/') ? strrchr(file, '/') + 1 : file; }
};

class Block {
 public:
  uint64_t serial = 0;      // differs for every block that is run
  uint64_t n_barriers = 0;  // passed so far, counting the start of each block
  char failure[256] = "";

  // Runs every thread of block blockIdx.x. Returns false, and sets `failure`, if they can't all finish.
  bool run(const Launch& launch) {
    launch_ = &launch, failure[0] = 0, at_barrier_ = finished_ = 0, ++serial;
    for (unsigned i = 0; i < blockDim.x; ++i) threads_[i].start(thread_body);
    for (unsigned i = 0; i < blockDim.x / kWarpSize; ++i) warps_[i].arrived = 0;
    release_all();
    threadIdx.x = any_ready_thread();
    host_.switch_to(threads_[threadIdx.x]);
    return !failure[0];
  }

  void barrier(Site site) {
    if (at_barrier_++ == 0) barrier_site_ = site;
    if (site != barrier_site_) fail_divergent("barrier", site, barrier_site_);
    if (at_barrier_ < blockDim.x) return wait();
    at_barrier_ = 0;
    release_all();
    resume(any_ready_thread());
  }

  // Every lane of the warp hands in a value. Returns all 32, valid until the lane's next exchange.
  const uint64_t* exchange(uint32_t mask, uint64_t value, Site site) {
    if (mask != kAllLanes) fail("%s:%d: only full-warp masks are supported", site.name(), site.line);
    Warp& warp = warps_[threadIdx.x / kWarpSize];
    if (!warp.arrived) warp.site = site;
    if (site != warp.site) fail_divergent("warp operation", site, warp.site);
    uint64_t* values = warp.values[warp.turn];
    values[threadIdx.x % kWarpSize] = value;
    warp.arrived |= 1u << threadIdx.x % kWarpSize;
    if (warp.arrived != kAllLanes) return wait(), values;
    warp.arrived = 0, warp.ready = kAllLanes, warp.turn ^= 1;
    resume(random_bits() % 8 ? ready_lane_of(threadIdx.x / kWarpSize) : any_ready_thread());
    return values;
  }

  void maybe_yield() {
    if (--until_yield_) return;
    until_yield_ = 1 + random_bits() % 128;
    resume(any_ready_thread());
  }

  // Abandons the block. Only its threads may call this.
  template <class... Values> void fail(const char* format, Values... values) {
    snprintf(failure, sizeof failure, format, values...);
    leave();
  }

 private:
  struct Warp {
    uint32_t ready, arrived;  // sets of lanes
    Site site;
    int turn;  // values alternate, so that a fast lane can't overwrite what a slow one has yet to read
    uint64_t values[2][kWarpSize];
  };

  const Launch* launch_ = nullptr;
  Fiber host_, threads_[kMostThreads];
  Warp warps_[kMostThreads / kWarpSize] = {};
  uint32_t ready_warps_ = 0;
  unsigned at_barrier_ = 0, finished_ = 0, until_yield_ = 1;
  Site barrier_site_;

  static void thread_body();

  void release_all() {
    const unsigned n_warps = blockDim.x / kWarpSize;
    for (unsigned i = 0; i < n_warps; ++i) warps_[i].ready = kAllLanes;
    ready_warps_ = ~0u >> (32 - n_warps), ++n_barriers;
  }

  unsigned ready_lane_of(unsigned warp) { return warp * kWarpSize + random_member(warps_[warp].ready); }
  unsigned any_ready_thread() { return ready_lane_of(random_member(ready_warps_)); }

  void resume(unsigned next) {
    const unsigned self = threadIdx.x;
    threadIdx.x = next;
    if (next != self) threads_[self].switch_to(threads_[next]);
  }

  void leave() { threads_[threadIdx.x].switch_to(host_); }

  // Gives up the turn until another thread makes this one ready again.
  void wait() {
    const unsigned warp = threadIdx.x / kWarpSize;
    if (warps_[warp].ready &= ~(1u << threadIdx.x % kWarpSize)) return resume(ready_lane_of(warp));
    if (ready_warps_ &= ~(1u << warp)) return resume(any_ready_thread());
    finished_ == blockDim.x ? leave() : fail_deadlocked();
  }

  __attribute__((noinline, cold)) void fail_divergent(const char* what, Site mine, Site other) {
    fail("divergent %s: thread %u is at %s:%d, but others are at %s:%d", what, threadIdx.x, mine.name(), mine.line,
         other.name(), other.line);
  }

  __attribute__((noinline, cold)) void fail_deadlocked() {
    for (unsigned i = 0; i < blockDim.x / kWarpSize; ++i)
      if (const Warp& warp = warps_[i]; warp.arrived)
        fail("deadlock: only lanes 0x%08x of warp %u reached the warp operation at %s:%d", warp.arrived, i,
             warp.site.name(), warp.site.line);
    fail("deadlock: %u threads wait at the barrier at %s:%d, and %u have returned", at_barrier_, barrier_site_.name(),
         barrier_site_.line, finished_);
  }
};

inline Block block;

inline void Block::thread_body() {
  block.launch_->entry(block.launch_->record);
  ++block.finished_;
  block.wait();
}

}  // namespace lockstep
