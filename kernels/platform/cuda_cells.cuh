// Sums of scattered cells. cpu_cells.h has the same names.
#pragma once

__device__ inline Whole load_g(const Cell* cells) { return cells->g; }
__device__ inline Whole load_h(const Cell* cells) { return cells->h; }

// The first cells, which are the busiest, are summed in shared memory, with carries as in BlockHistogram.
// Every thread of the block must construct it and call end().
struct BlockCells {
  static constexpr int kThreadsPerRow = 8;
  static constexpr u32 kWindow = 4096;
  struct Window {
    int g[kWindow], h[kWindow];
  };

  Window& window;
  Cell* target;
  u32 n_own;

  __device__ BlockCells(Window& shared, Cell* cells, u32 n_cells, bool)
      : window(shared), target(cells), n_own(n_cells < kWindow ? n_cells : kWindow) {
    for (u32 i = threadIdx.x; i < n_own; i += blockDim.x) window.g[i] = window.h[i] = 0;
    __syncthreads();
  }

  __device__ void add(u32 cell, Pair gh) {
    i64 g = gh.g, h = gh.h;
    if (cell < kWindow) g = carry(window.g + cell, gh.g), h = carry(window.h + cell, gh.h);
    add_to_target(cell, g, h);
  }

  // Each thread reads the cells that it clears, so no barrier is needed afterwards.
  __device__ void end() {
    __syncthreads();
    for (u32 i = threadIdx.x; i < n_own; i += blockDim.x) add_to_target(i, window.g[i], window.h[i]);
  }

  __device__ void add_to_target(u32 cell, i64 g, i64 h) {
    if (g) add_atomic(&target[cell].g, g);
    if (h) add_atomic(&target[cell].h, h);
  }

  // Adds the value, and returns what the 32-bit sum lost by wrapping.
  __device__ static i64 carry(int* sum, int value) {
    const i64 after = (i64)atomicAdd(sum, value) + value;
    return after - (int)after;
  }
};
