// Randomness without state: each draw is a hash of what it is for, so no order of work changes it.
#pragma once

// A new key from a key and a number, by SplitMix64's mixer.
__device__ inline u64 mix(u64 key, u64 number) {
  u64 bits = key + (number + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

// What a draw for a row hashes: its number among the rows of all workers. `numbers` is null if there is only one.
__device__ inline i64 row_number(const int* numbers, i64 row) { return numbers ? numbers[row] : row; }

// In [0, n).
__device__ inline u32 below(u64 key, u32 n) { return (key >> 32) * n >> 32; }

// The place of i in a random order of [0, n). Each step permutes the numbers below a power of two,
// and repeats until it lands below n. The last rotation makes all places equally likely.
__device__ inline u32 shuffled(u64 key, u32 i, u32 n) {
  const int bits = 64 - __clzll(n | 32);  // fewer than 6 would mix badly
  do {
    UNROLL for (int step = 0; step < 4; ++step) {
      i = (i * 0x2c1b3c6du + (u32)(key >> 11 * step)) & ((1u << bits) - 1);
      i ^= i >> (bits + 1) / 2;
    }
  } while (i >= n);
  i += below(mix(key, 0), n);
  return i < n ? i : i - n;
}
