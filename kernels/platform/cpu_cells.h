// Sums of scattered cells. cuda_cells.cuh has the same names.
#pragma once
#include <vector>

inline Whole load_g(const Cell* cells) { return test_lanes([&](int i) { return cells[i].g; }); }
inline Whole load_h(const Cell* cells) { return test_lanes([&](int i) { return cells[i].h; }); }

// A block that shares its target sums the first cells, which are the busiest, in memory of its own.
struct BlockCells {
  static constexpr int kThreadsPerRow = 1;
  static constexpr u32 kWindow = 1 << 19, kStretch = 1024;
  struct Window {};
  typedef i64 Both __attribute__((vector_size(16), aligned(8), may_alias));

  Cell *target, *own;
  u32 n_own;

  BlockCells(Window&, Cell* cells, u32 n_cells, bool alone)
      : target(cells), own(alone ? cells : thread_cells(n_cells < kWindow ? n_cells : kWindow)),
        n_own(alone || n_cells < kWindow ? n_cells : kWindow) {}

  void add(u32 cell, Pair gh) {
    if (__builtin_expect(cell < n_own, 1)) *(Both*)(own + cell) += Both{gh.g, gh.h};
    else add_atomic(&target[cell].g, gh.g), add_atomic(&target[cell].h, gh.h);
  }

  void end() {
    for (u32 first = 0; own != target && first < n_own; first += kStretch) {
      char* lock = piece_locks[(u64)(target + first) / 512 % 61];
      while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
      const u32 last = first + kStretch < n_own ? first + kStretch : n_own;
      for (u32 i = first; i < last; ++i) *(Both*)(target + i) += *(Both*)(own + i), own[i] = {};
      __atomic_clear(lock, __ATOMIC_RELEASE);
    }
  }

  // All zero.
  __attribute__((noinline)) static Cell* thread_cells(u32 count) {
    static thread_local std::vector<Cell> cells;
    if (cells.size() < count) cells.resize(count);
    return cells.data();
  }
};
