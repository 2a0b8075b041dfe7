// The block primitives for CUDA threads. cpu.h gives the same names to a block of one CPU thread.
#pragma once

#ifdef __CUDACC__  // the lockstep build supplies these itself
// Unless it is told how many blocks must fit, ptxas spills registers to fit one more.
#define KERNEL(name, threads, ...) \
  extern "C" __global__ void __launch_bounds__(threads, threads == 256 ? 3 : 1) name(__VA_ARGS__)
#define SHARED(Type, name) __shared__ Same<Type> name
__device__ inline int* dynamic_shared() {
  extern __shared__ int words[];
  return words;
}
#define UNROLL _Pragma("unroll")

// The same value, kept in a register. NVRTC would otherwise work it out again at each use in a loop.
__device__ inline u32 hoisted(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}
template <class T> __device__ inline T* hoisted(T* in_global_memory) {
  asm volatile("" : "+l"(in_global_memory));
  __builtin_assume(__isGlobal(in_global_memory));
  return in_global_memory;
}
#endif

template <class T> using Same = T;

constexpr int kWarp = 32;     // threads that run in step
constexpr int kMaxWarps = 32;  // in a block
constexpr int kInFlight = 4;  // rows a thread loads before it uses the first
constexpr int kWalkers = 2;   // rows a thread walks down a tree together

__device__ inline void prefetch(const void*) {}

// ---- Lanes: what one thread computes at once. On a GPU, a single value. ----

constexpr int kLanes = 1;
using Real = double;
using Whole = i64;

__device__ inline Real load(const double* from) { return *from; }
__device__ inline Real load(const float* from) { return *from; }
__device__ inline Whole load(const i64* from) { return *from; }
__device__ inline void store(i64* to, Whole value) { *to = value; }
__device__ inline void store(double* to, Real value) { *to = value; }
__device__ inline void store(Pair* to, Real g, Real h) {
  *to = {__float_as_int((float)g), __float_as_int((float)h)};
}
template <class T> __device__ inline T lane(T lanes, int) { return lanes; }
__device__ inline bool any_lane(bool mask) { return mask; }
template <class Test> __device__ inline Whole test_lanes(Test test) { return test(0); }
template <int kSize> __device__ inline Real pick(const double (&options)[3][kSize], Whole which, int i) {
  return options[(int)which][i];
}
__device__ inline Real square_root(Real x) { return sqrt(x); }
__device__ inline Whole bits_of(Real x) { return __double_as_longlong(x); }
__device__ inline Real from_bits(Whole bits) { return __longlong_as_double(bits); }

// ---- Atomics ----

__device__ inline int add_atomic(int* to, int value) { return atomicAdd(to, value); }
__device__ inline void add_atomic(i64* to, i64 value) { atomicAdd((u64*)to, (u64)value); }
__device__ inline void max_atomic(u64* to, u64 value) { atomicMax(to, value); }
__device__ inline void count_shared(int* counter) { atomicAdd(counter, 1); }
// For memory that no other thread adds to. An atomic add still spares the wait for the old value.
__device__ inline void add_unshared(i64* to, Whole value) { add_atomic(to, value); }

// ---- Scan and reduction. Every thread of the block must call them. ----

// The value held by the lane `distance` below; the lowest lanes get their own.
template <class T> __device__ inline T from_lower_lane(T value, int distance) {
  int words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  UNROLL for (int& word : words) word = __shfl_up_sync(~0u, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T, class Combine> __device__ inline T warp_scan(T value, Combine combine) {
  UNROLL for (int distance = 1; distance < kWarp; distance *= 2) {
    T lower = from_lower_lane(value, distance);
    if ((int)threadIdx.x % kWarp >= distance) value = combine(lower, value);
  }
  return value;
}

template <class T> struct Scanned {
  T through;  // over this thread and those before it
  T total;    // over the block
};

template <class T, class Combine> __device__ inline Scanned<T> block_scan(T value, Combine combine) {
  SHARED(T[kMaxWarps], totals);
  const int warp = threadIdx.x / kWarp, place = threadIdx.x % kWarp, last = blockDim.x / kWarp - 1;
  value = warp_scan(value, combine);
  if (place == kWarp - 1) totals[warp] = value;
  __syncthreads();
  if (warp == 0) {
    T running = warp_scan(place <= last ? totals[place] : value, combine);
    if (place <= last) totals[place] = running;
  }
  __syncthreads();
  Scanned<T> result = {warp ? combine(totals[warp - 1], value) : value, totals[last]};
  __syncthreads();
  return result;
}

// ---- Dividing a tile ----

// Puts row_at(0 .. count) in a shared tile: at the back if goes_right(i), or else at the front.
template <int kTile> struct TwoEnded {
  int rows[kTile];
  int counts[2];  // lefts, rights

  // Returns how many are at the front. Every thread must call this.
  template <class RowAt, class GoesRight> __device__ int fill(int count, RowAt row_at, GoesRight goes_right) {
    if (threadIdx.x < 2) counts[threadIdx.x] = 0;
    __syncthreads();
    for (int base = 0; base < count; base += blockDim.x * kInFlight) {
      int own[kInFlight];
      bool right[kInFlight];
      UNROLL for (int k = 0; k < kInFlight; ++k) {
        const int i = base + k * blockDim.x + threadIdx.x, at = i < count ? i : count - 1;
        own[k] = row_at(at), right[k] = goes_right(at);
      }
      UNROLL for (int k = 0; k < kInFlight; ++k) {
        const bool valid = (int)(base + k * blockDim.x + threadIdx.x) < count;
        const int rank = claim(valid, right[k]);
        if (valid) rows[right[k] ? count - 1 - rank : rank] = own[k];
      }
    }
    __syncthreads();
    return counts[0];
  }

  // A place among the rows of one side. One atomic a side serves a whole warp.
  __device__ int claim(bool valid, bool right) {
    const u32 lefts = __ballot_sync(~0u, valid && !right), rights = __ballot_sync(~0u, valid && right);
    const int place = threadIdx.x % kWarp;
    int first = 0;
    if (place < 2) first = atomicAdd(counts + place, __popc(place ? rights : lefts));
    return __shfl_sync(~0u, first, right) + __popc((right ? rights : lefts) & ((1u << place) - 1));
  }
};

// ---- Shared histogram ----

// Exact (g, h) sums of one group of columns, laid out like a piece: [bin][g, h][kGroup].
//
// A cell's bank is its column. Eight threads share a row, four columns each, and a warp's four rows
// start on different ones of the four, so its 32 atomics never collide. Only 32-bit shared atomics
// are native, so a cell that wraps sends its carry straight to the 64-bit piece.
// Two-byte bins don't fit at once. They take a window at a time, whose last cells catch all others.
template <class Bin> struct BlockHistogram {
  static constexpr int kThreadsPerRow = 8;
  static constexpr int kWindow = sizeof(Bin) > 1 ? kBins - 1 : kBins;
  using Row = u32;  // this thread's four bins

  int* cells = dynamic_shared();
  i64* piece;
  int n_cells;
  u32 rotation;    // in bits; it brings the bin that this thread starts on to the front of a Row
  u32 columns[4];  // in the order that it adds them, as byte offsets

  __device__ BlockHistogram() {
    const u32 start = threadIdx.x / kThreadsPerRow % 4;
    rotation = hoisted(8 * start);
    UNROLL for (int k = 0; k < 4; ++k) columns[k] = hoisted((first_column() + (start + k) % 4) * 4);
  }

  // `alone`: no other block adds to this piece, and it has not been cleared.
  // Columns past the last are summed too, since skipping them would cost more.
  __device__ void begin(i64* target, int n_bins, int, bool alone) {
    piece = target, n_cells = n_bins * 2 * kGroup;
    for (int i = threadIdx.x; i < n_cells; i += blockDim.x) {
      cells[i] = 0;
      if (alone) piece[i] = 0;
    }
    __syncthreads();
  }

  __device__ static Row fetch(const u8* row, int) { return *(const u32*)row; }
  __device__ static Row fetch(const u16* row, u32 first_bin) {
    const u64 four = *(const u64*)row;
    Row bins = 0;
    UNROLL for (int k = 0; k < 4; ++k) {
      const u32 bin = (u16)(four >> 16 * k) - first_bin;
      bins |= (bin < kWindow ? bin : kWindow) << 8 * k;
    }
    return bins;
  }

  // Issues all eight atomics before looking at any result, then tests once for a wrap.
  __device__ void add(Row row, Pair gh) {
    row = __funnelshift_r(row, row, rotation);
    int g_wrap[4], h_wrap[4], wraps = 0;
    UNROLL for (int k = 0; k < 4; ++k) {
      int* cell = g_cell(row, k);
      g_wrap[k] = wrap_sign(atomicAdd(cell, gh.g), gh.g);
      h_wrap[k] = wrap_sign(atomicAdd(cell + kGroup, gh.h), gh.h);
      wraps |= g_wrap[k] | h_wrap[k];
    }
    if (wraps >= 0) return;
    u32 wrapped = 0;
    UNROLL for (int k = 0; k < 4; ++k) wrapped |= (g_wrap[k] < 0) << 2 * k | (h_wrap[k] < 0) << (2 * k + 1);
    carry(wrapped, row, gh.g < 0);
  }

  // Bit 2k of `wrapped` is for the g cell of the row's k-th bin, and the next for its h cell.
  __device__ void carry(u32 wrapped, Row rotated, bool g_fell) {
    for (; wrapped; wrapped &= wrapped - 1) {
      const u32 bit = __ffs(wrapped) - 1, k = bit / 2, is_h = bit % 2, bin = rotated >> 8 * k & 255;
      const u32 column = first_column() + (rotation / 8 + k) % 4;
      const i64 amount = g_fell && !is_h ? -(1LL << 32) : 1LL << 32;
      if (bin < kWindow) add_atomic(piece + ((2 * bin + is_h) * kGroup + column), amount);
    }
  }

  __device__ int* g_cell(Row rotated, int k) const {
    return (int*)((u8*)cells + columns[k]) + __byte_perm(rotated, 0, 0x4440 + k) * 2 * kGroup;
  }

  // Each thread reads the cells that it clears in begin(), so no barrier is needed afterwards.
  __device__ void end() {
    __syncthreads();
    for (int i = threadIdx.x; i < n_cells; i += blockDim.x)
      if (cells[i]) add_atomic(piece + i, cells[i]);
  }

  __device__ static u32 first_column() { return threadIdx.x % kThreadsPerRow * 4; }

  // Negative if before + value overflows.
  __device__ static int wrap_sign(int before, int value) {
    const int after = (int)((u32)before + (u32)value);
    return (before ^ after) & (value ^ after);
  }
};

#include "cuda_cells.cuh"
#include "cuda_rank.cuh"
#include "no_head_start.h"
