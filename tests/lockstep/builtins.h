// What NVRTC would give platform/cuda.cuh. Include types.cuh first.
#pragma once
#include <math.h>
#include "block.h"
#include "shared.h"

#define __device__
#define KERNEL(name, threads, ...) HOST_KERNEL(name, __VA_ARGS__)
#define SHARED(Type, name)                     \
  static lockstep::SharedMemory name##_memory; \
  Same<Type>& name = *(Same<Type>*)name##_memory.get(sizeof(Type))
#define UNROLL

template <class T> inline T hoisted(T value) { return value; }
inline int* dynamic_shared() { return (int*)lockstep::dynamic_memory.get(kHistogramBytes); }

// ---- Barriers and warp operations. Inlining them all would only slow the build. ----

__attribute__((noinline)) inline void __syncthreads(lockstep::Site site = {}) { lockstep::block.barrier(site); }

__attribute__((noinline)) inline void __syncwarp(lockstep::Site site = {}) { lockstep::block.exchange(~0u, 0, site); }

__attribute__((noinline)) inline int __shfl_sync(u32 mask, int value, int from, lockstep::Site site = {}) {
  return lockstep::block.exchange(mask, value, site)[from & 31];
}

inline int __shfl_up_sync(u32 mask, int value, u32 distance, lockstep::Site site = {}) {
  const u32 place = threadIdx.x % 32;
  return __shfl_sync(mask, value, place < distance ? place : place - distance, site);
}

__attribute__((noinline)) inline u32 __ballot_sync(u32 mask, bool vote, lockstep::Site site = {}) {
  const uint64_t* votes = lockstep::block.exchange(mask, vote, site);
  u32 set = 0;
  for (int place = 0; place < 32; ++place) set |= votes[place] << place;
  return set;
}

__attribute__((noinline)) inline u32 __match_any_sync(u32 mask, int value, lockstep::Site site = {}) {
  const uint64_t* values = lockstep::block.exchange(mask, value, site);
  u32 set = 0;
  for (int place = 0; place < 32; ++place) set |= (u32)((int)values[place] == value) << place;
  return set;
}

// ---- Atomics ----

__attribute__((noinline)) inline int atomicAdd(int* to, int value) {
  const size_t offset = (size_t)to - (size_t)lockstep::dynamic_memory.memory;
  if (offset < kHistogramBytes) lockstep::bank_meter.count(offset / 4);
  lockstep::block.maybe_yield();
  const int before = *to;
  *to = (u32)before + (u32)value;
  return before;
}

// A histogram's carry is the only add of 2^32. Telling g from h needs ExactBackend's alignment.
__attribute__((noinline)) inline u64 atomicAdd(u64* to, u64 value) {
  if (lockstep::dynamic_memory.in_use() && (value == 1ULL << 32 || -value == 1ULL << 32))
    ++((size_t)to / sizeof(u64) / kGroup % 2 ? lockstep::counts.h_carries : lockstep::counts.g_carries);
  lockstep::block.maybe_yield();
  const u64 before = *to;
  *to = before + value;
  return before;
}

__attribute__((noinline)) inline u64 atomicMax(u64* to, u64 value) {
  lockstep::block.maybe_yield();
  const u64 before = *to;
  *to = before > value ? before : value;
  return before;
}

// ---- Bits ----

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline i64 __double_as_longlong(double x) { return __builtin_bit_cast(i64, x); }
inline double __longlong_as_double(i64 bits) { return __builtin_bit_cast(double, bits); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(u32 x) { return __builtin_popcount(x); }
inline int __clzll(i64 x) { return x ? __builtin_clzll(x) : 64; }
inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) { return ((u64)high << 32 | low) >> shift % 32; }

// Each of the selector's four low nibbles picks one of the eight bytes.
inline u32 __byte_perm(u32 low, u32 high, u32 selector) {
  const u64 bytes = (u64)high << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) result |= (u32)(u8)(bytes >> 8 * (selector >> 4 * i & 7)) << 8 * i;
  return result;
}
