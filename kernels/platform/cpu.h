// The block primitives for one CPU thread: barriers vanish, shared memory is the stack, and lanes
// are the elements of a SIMD register. cuda.cuh gives the same names to a block of CUDA threads.
#pragma once
#ifdef __AVX2__
#include <immintrin.h>
#endif
#include <math.h>
#include <sched.h>
#include <string.h>

#include "entry.h"

#define __device__
#define KERNEL(name, threads, ...) HOST_KERNEL(name, __VA_ARGS__)
#define SHARED(Type, name) alignas(64) Same<Type> name
#define UNROLL _Pragma("GCC unroll 32")

template <class T> using Same = T;

struct Dim {
  int x;
};
constexpr Dim threadIdx{0}, blockDim{1};
static thread_local Dim blockIdx, gridDim;
inline void __syncthreads() {}
inline void __syncwarp() {}

constexpr int kWarp = 1, kMaxWarps = 1;
constexpr int kInFlight = 1;  // prefetch() does that job here
constexpr int kWalkers = 16;

template <class T> inline T hoisted(T value) { return value; }
inline void prefetch(const void* address) { __builtin_prefetch(address); }

// ---- Lanes ----

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif

typedef double Real __attribute__((vector_size(8 * kLanes)));
typedef i64 Whole __attribute__((vector_size(8 * kLanes)));
typedef float Narrow __attribute__((vector_size(4 * kLanes)));

template <class Lanes> inline Lanes read_lanes(const void* from) {
  Lanes lanes;
  memcpy(&lanes, from, sizeof lanes);
  return lanes;
}
inline Real load(const double* from) { return read_lanes<Real>(from); }
inline Real load(const float* from) { return __builtin_convertvector(read_lanes<Narrow>(from), Real); }
inline Whole load(const i64* from) { return read_lanes<Whole>(from); }
inline void store(i64* to, Whole lanes) { memcpy(to, &lanes, sizeof lanes); }
inline void store(double* to, Real lanes) { memcpy(to, &lanes, sizeof lanes); }
inline void store(Pair* to, Real g, Real h) {
  const Narrow gs = __builtin_convertvector(g, Narrow), hs = __builtin_convertvector(h, Narrow);
  float pairs[2 * kLanes];
  for (int i = 0; i < kLanes; ++i) pairs[2 * i] = gs[i], pairs[2 * i + 1] = hs[i];
  memcpy(to, pairs, sizeof pairs);
}
template <class Lanes> inline auto lane(Lanes lanes, int i) { return +lanes[i]; }
template <class Mask> inline bool any_lane(Mask mask) {
  i64 some = 0;
  for (int i = 0; i < kLanes; ++i) some |= mask[i];
  return some;
}
// test(i) in lane i, as 0 or 1
template <class Test> inline Whole test_lanes(Test test) {
  Whole passed;
  for (int i = 0; i < kLanes; ++i) passed[i] = test(i);
  return passed;
}
// options[which][i] in each lane
template <int kSize> inline Real pick(const double (&options)[3][kSize], Whole which, int i) {
  if constexpr (kLanes == 2) return Real{options[which[0]][i], options[which[1]][i]};  // SSE2 has no blend
  const auto all = [&](int option) { return options[option][i] - Real{}; };
  return which == 0 ? all(0) : which == 1 ? all(1) : all(2);
}
inline Real square_root(Real x) {
  for (int i = 0; i < kLanes; ++i) x[i] = sqrt(x[i]);
  return x;
}
inline Whole bits_of(Real x) { return (Whole)x; }
inline Real from_bits(Whole bits) { return (Real)bits; }
inline i64 bits_of(double x) { return __builtin_bit_cast(i64, x); }
inline double from_bits(i64 bits) { return __builtin_bit_cast(double, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline int __clzll(i64 x) { return x ? __builtin_clzll(x) : 64; }

// ---- Atomics ----

inline int add_atomic(int* to, int value) { return __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }
inline void add_atomic(i64* to, i64 value) { __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }
inline void max_atomic(u64* to, u64 value) {
  u64 seen = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(to, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}
inline void count_shared(int* counter) { ++*counter; }
// For memory that no other thread adds to.
inline void add_unshared(i64* to, Whole lanes) { store(to, load(to) + lanes); }

// ---- Scan and reduction ----

template <class T> struct Scanned {
  T through, total;
};
template <class T, class Combine> inline Scanned<T> block_scan(T value, Combine) { return {value, value}; }

// ---- Dividing a tile ----

// Puts row_at(0 .. count) in a tile: at the back if goes_right(i), or else at the front.
template <int kTile> struct TwoEnded {
  int rows[kTile];

  // Returns how many are at the front.
  template <class RowAt, class GoesRight> int fill(int count, RowAt row_at, GoesRight goes_right) {
    alignas(16) u8 sides[kTile];  // found in a loop of their own, so that many loads overlap
    _Pragma("GCC unroll 4") for (int i = 0; i < count; ++i) sides[i] = goes_right(i);
    i64 lefts = 0, i = 0;
#ifdef __AVX512F__
    for (; i + 16 <= count; i += 16) {
      int some[16];
      for (int k = 0; k < 16; ++k) some[k] = row_at(i + k);
      const __m512i all = read_lanes<__m512i>(some);
      const __m512i reversed = _mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
      const __mmask16 right = _mm_cmpneq_epi8_mask(read_lanes<__m128i>(sides + i), __m128i{});
      const int n_right = __builtin_popcount(right);
      _mm512_mask_storeu_epi32(rows + lefts, 0xffff >> n_right, _mm512_mask_compress_epi32(all, ~right, all));
      const __m512i rights = _mm512_maskz_permutexvar_epi32(-1, reversed, _mm512_mask_compress_epi32(all, right, all));
      _mm512_mask_storeu_epi32(rows + count - (i - lefts) - 16, 0xffff0000 >> n_right, rights);
      lefts += 16 - n_right;
    }
#endif
    for (; i < count; ++i) {
      const bool right = sides[i];
      rows[lefts + ((count - 1 - i) & -(i64)right)] = row_at(i);  // arithmetic, because a branch would be a coin toss
      lefts += !right;
    }
    return lefts;
  }
};

// ---- Shared histogram ----

alignas(64) static char piece_locks[61][64];  // one cache line each

// One 64-bit add per (row, column) carries g in its high half and h in its low half. `bound` limits
// what either half of any cell can hold, and the cells drain to the piece before it reaches 2^31.
template <class Bin> struct BlockHistogram {
  static constexpr int kThreadsPerRow = 1;
  static constexpr int kWindow = sizeof(Bin) > 1 ? kRunBins : kBins;  // all of them
  using Row = const Bin*;

  struct Cells {
    alignas(64) i64 at[kWindow][kGroup];
  };
  Cells& cells = thread_cells();  // all zero between end() and begin()
  i64* piece;
  i64 bound;
  int n_bins, n_columns;
  bool overwrite;

  void begin(i64* target, int bins, int columns, bool alone) {
    piece = target, n_bins = bins, n_columns = columns, overwrite = alone, bound = 0;
  }

  static int first_column() { return 0; }
  static Row fetch(const Bin* row, int) { return row; }

  void add(Row row, Pair gh) {
    const i64 size = (gh.g < 0 ? -gh.g : gh.g) | gh.h;
    if (__builtin_expect((bound += size) >= 1LL << 31, 0)) make_room(size);
    const i64 both = gh.g * (1LL << 32) + gh.h;
    UNROLL for (int column = 0; column < kGroup; ++column) {
      if (column % 4 == 0 && column >= n_columns) break;
      cells.at[row[column]][column] += both;
    }
  }

  void end() { drain(cells, piece, n_bins, n_columns, overwrite); }

  // Rows spread over many cells, so a look at the fullest usually finds plenty of room.
  void make_room(i64 size) {
    bound = fullest(cells, n_bins) + size;
    if (bound >= 1LL << 30) end(), overwrite = false, bound = size;
  }

  __attribute__((noinline)) static Cells& thread_cells() {
    static thread_local Cells cells;
    return cells;
  }

  __attribute__((noinline)) static i64 fullest(const Cells& cells, int n_bins) {
    int size = 0;
    for (int bin = 0; bin < n_bins; ++bin)
      for (i64 both : cells.at[bin]) size |= __builtin_abs((int)(both >> 32)) | (int)both;
    return size;
  }

  // Only the columns in use, in eights.
  __attribute__((noinline)) static void drain(Cells& cells, i64* piece, int n_bins, int n_columns, bool overwrite) {
    char* lock = piece_locks[(u64)piece / 512 % 61];
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
    for (int bin = 0; bin < n_bins; ++bin, piece += 2 * kGroup)
      for (int i = 0; i < (n_columns + 7) / 8 * 8; i += kLanes) {
        const Whole both = load(cells.at[bin] + i);
        store(piece + i, (both >> 32) + (overwrite ? Whole{} : load(piece + i)));
        store(piece + kGroup + i, (both & 0xffffffff) + (overwrite ? Whole{} : load(piece + kGroup + i)));
        store(cells.at[bin] + i, Whole{});
      }
    __atomic_clear(lock, __ATOMIC_RELEASE);
  }
};

#include "cpu_cells.h"
#include "cpu_rank.h"

#ifdef __AVX2__
#include "cpu_bytes.h"
#else
#include "no_head_start.h"
#endif
