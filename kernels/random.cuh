// Randomness without state: each draw is a hash of what it is for, so no order of work changes it.
#pragma once

// A new key from a key and a number, by SplitMix64's mixer.
__device__ inline u64 mix(u64 key, u64 number) {
  u64 bits = key + (number + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

// In [0, n).
__device__ inline u32 below(u64 key, u32 n) { return (key >> 32) * n >> 32; }
